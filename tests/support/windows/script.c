/* Runs a script from under Wine. Wine starts a program for Linux but gives no handle for it, so
 * supervise.sh runs it, and a connection to that stands for the process. */
#include "support/script.h"
#include "support/net.h"

#include <stdio.h>
#include <string.h>

/* Wine takes a path that begins with a slash as Linux does. */
void script_make_folder(char *path, size_t size)
{
    static int count;
    const char *parent = getenv("TMPDIR");
    assert_in_range(snprintf(path, size, "%s/sley-%lu-%llu-%d", parent ? parent : "/tmp",
                             GetCurrentProcessId(), GetTickCount64(), count++),
                    0, size - 1);
    assert_int_equal(mkdir(path, 0700), 0);
}

static void send_word(int script, const char *word)
{
    assert_int_equal(send(script, word, strlen(word) + 1, 0), strlen(word) + 1);
}

int script_start(const char *folder, const char *path, const char *first, const char *second)
{
    static const char supervisor[] = SLEY_TEST_SUPPORT "/windows/supervise.sh";
    struct port port = listening_port(LOOPBACK4);
    wchar_t line[64];
    (void)swprintf(line, COUNT_OF(line), L"supervise.sh %ld",
                   strtol(strchr(port.address, ':') + 1, NULL, 10));
    PROCESS_INFORMATION unused;
    assert_true(CreateProcessW(wide_text(supervisor), line, NULL, NULL, FALSE, 0, NULL, NULL,
                               &(STARTUPINFOW){.cb = sizeof(STARTUPINFOW)}, &unused));
    int script = raw_accept(port.fd);
    close(port.fd);
    const char *const words[] = {folder, path, first, second ? second : ""};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        send_word(script, words[i]);
    char started;
    assert_int_equal(recv(script, &started, 1, 0), 1);
    return script;
}

void script_signal(int script, enum script_signal which)
{
    static const char *const names[] = {"KILL", "QUIT", "STOP", "CONT"};
    char answer;
    send_word(script, names[which]);
    if (which == SCRIPT_STOP || which == SCRIPT_CONTINUE)
        assert_int_equal(recv(script, &answer, 1, 0), 1);
}

bool script_has_ended(int script)
{
    if (!raw_ready(script, POLLIN))
        return false;
    (void)script_wait(script);
    return true;
}

int script_wait(int script)
{
    char status = 0;
    assert_int_equal(recv(script, &status, 1, 0), 1);
    close(script);
    return status != '0';
}
