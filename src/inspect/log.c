/* Writes lines to the log hook. */
#include "platform/host/fork.h"
#include "platform/host/stderr.h"

#include <sley/library.h>

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TEXT_SIZE = 400, END_SIZE = 160, ESCAPE_SIZE = 4 };

static void log_to_stderr(const char *line, void *arg)
{
    (void)arg;
    sley__stderr_log(line);
}

static struct {
    sley__host_rwlock lock;
    sley_log_fn *fn;
    void *arg;
} hook = {.fn = log_to_stderr};

void sley_log_set_hook(sley_log_fn *fn, void *arg)
{
    sley__host_write_lock(&hook.lock);
    hook.fn = fn ? fn : log_to_stderr;
    hook.arg = arg;
    sley__host_write_unlock(&hook.lock);
}

static void hold_hook(void) { sley__host_read_lock(&hook.lock); }
static void release_hook(void) { sley__host_read_unlock(&hook.lock); }

/* Threads that the child does not have may be in the hook. */
static void renew_lock(void)
{
    release_hook();
    memset(&hook.lock, 0, sizeof hook.lock);
}

SLEY__AT_FORK(hold_hook, release_hook, renew_lock)

static void escape(char *line, const char *text)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c < ' ' || *c == 0x7f)
            line += snprintf(line, ESCAPE_SIZE + 1, "\\x%02x", *c);
        else
            *line++ = (char)*c;
    }
    *line = '\0';
}

/* A user's text in a line may be of any length, and the cause or the advice comes after it. */
static void keep_the_end(char text[TEXT_SIZE], size_t size, const char *format, va_list args)
{
    char *whole = malloc(size + 1);
    if (whole && vsnprintf(whole, size + 1, format, args) == (int)size)
        snprintf(text + TEXT_SIZE - END_SIZE - sizeof "...", END_SIZE + sizeof "...", "...%s",
                 whole + size - END_SIZE);
    free(whole);
}

void sley_log(const char *format, ...)
{
    int saved_errno = errno;
    char text[TEXT_SIZE], line[TEXT_SIZE * ESCAPE_SIZE];
    va_list args;
    va_start(args, format);
    int size = vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (size >= TEXT_SIZE) {
        va_start(args, format);
        keep_the_end(text, (size_t)size, format, args);
        va_end(args);
    }
    escape(line, text);

    sley__host_read_lock(&hook.lock);
    hook.fn(line, hook.arg);
    sley__host_read_unlock(&hook.lock);
    errno = saved_errno;
}
