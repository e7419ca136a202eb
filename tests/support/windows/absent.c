/* The support that Windows cannot give. As in absent.h, a call fails the test. */
#include "support/names.h"
#include "support/scratch.h"
#include "support/terminal.h"

int absent_call(void)
{
    check_at(false, "the test makes no call that Windows lacks", __FILE__, __LINE__);
    errno = ENOSYS;
    return -1;
}

/* Its header needs one of Linux. */
bool refuse_call(unsigned number, int error)
{
    (void)number, (void)error;
    return absent_call() == 0;
}

struct terminal terminal_open(bool raw)
{
    (void)raw;
    return (struct terminal){absent_call(), -1};
}

void limit_file_size(size_t size) { (void)size, (void)absent_call(); }

void assert_in_private_names(void (*fn)(void), const char *hosts)
{
    (void)fn, (void)hosts, (void)absent_call();
}

void assert_among_names(void (*fn)(void), const char *hosts) { assert_in_private_names(fn, hosts); }
void append_to_settings(const char *path, const char *line)
{
    (void)path, (void)line, (void)absent_call();
}
void name_server_wait_for(size_t count) { (void)count, (void)absent_call(); }
size_t name_server_names_asked(void) { return (size_t)absent_call(); }
void name_server_answer(enum verdict verdict) { (void)verdict, (void)absent_call(); }
