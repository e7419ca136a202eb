/* For tests of dumps and reports. */
#include "reports.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *dump_text(void (*dump)(int fd))
{
    static char text[64 * 1024];
    int fd = temporary_file();
    dump(fd);
    ssize_t size = pread(fd, text, sizeof text - 1, 0);
    text[check(size > 0) ? size : 0] = '\0';
    close(fd);
    return text;
}

const char *long_name(void)
{
    /* The first byte puts a cut after 63 or 128 bytes inside a character. */
    static char name[302] = "x";
    for (char *at = name + 1; at < name + sizeof name - 1;)
        at = stpcpy(at, "€");
    return name;
}

size_t count_in(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

void assert_count_at(const char *text, const char *part, size_t least, size_t most, int line)
{
    size_t count = count_in(text, part);
    if (count < least || count > most) {
        (void)!write(STDERR_FILENO, text, strlen(text));
        fail_msg("line %d: the text above has '%s' %zu times", line, part, count);
    }
}

void child_start_with(struct child *child, child_fn *fn, const char *const settings[])
{
    for (size_t i = 0; settings[i]; i += 2)
        assert_int_equal(setenv(settings[i], settings[i + 1], 1), 0);
    child_start(child, fn, settings[1]);
    for (size_t i = 0; settings[i]; i += 2)
        unsetenv(settings[i]);
}
