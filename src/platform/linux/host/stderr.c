/* Writes sley's own messages to standard error, without SIGPIPE. */
#include "platform/host/stderr.h"

#include "platform/linux/host/sigpipe.h"

#include <stdio.h>
#include <unistd.h>

void sley__stderr_log(const char *line)
{
    sley__sigpipe_guard guard;
    sley__sigpipe_block(&guard);
    /* A line that stayed in a buffer would raise the signal later. */
    bool failed = fprintf(stderr, "sley: %s\n", line) < 0 || fflush(stderr) != 0;
    sley__sigpipe_restore(&guard, failed);
}

void sley__stderr_write(const char *text, size_t size)
{
    sley__sigpipe_guard guard;
    sley__sigpipe_block(&guard);
    sley__sigpipe_restore(&guard, write(STDERR_FILENO, text, size) < 0);
}
