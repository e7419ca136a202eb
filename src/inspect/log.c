/* Writes lines to the log hook. */
#include "platform/host/fork.h"

#include <sley/library.h>

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { TEXT_SIZE = 400, END_SIZE = 160, ESCAPE_SIZE = 4 };

static void log_to_stderr(const char *line, void *arg)
{
    (void)arg;
    fprintf(stderr, "sley: %s\n", line);
}

static struct {
    pthread_rwlock_t lock;
    sley_log_fn *fn;
    void *arg;
} hook = {PTHREAD_RWLOCK_INITIALIZER, log_to_stderr, NULL};

void sley_log_set_hook(sley_log_fn *fn, void *arg)
{
    pthread_rwlock_wrlock(&hook.lock);
    hook.fn = fn ? fn : log_to_stderr;
    hook.arg = arg;
    pthread_rwlock_unlock(&hook.lock);
}

static void hold_hook(void) { pthread_rwlock_rdlock(&hook.lock); }
static void release_hook(void) { pthread_rwlock_unlock(&hook.lock); }

/* Threads that the child does not have may be in the hook. */
static void renew_lock(void)
{
    release_hook();
    hook.lock = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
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
static void keep_the_end(char text[TEXT_SIZE], const char *format, va_list args)
{
    char *whole;
    int size = vasprintf(&whole, format, args);
    if (size < 0)
        return;
    if (size >= TEXT_SIZE)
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
        keep_the_end(text, format, args);
        va_end(args);
    }
    escape(line, text);

    pthread_rwlock_rdlock(&hook.lock);
    hook.fn(line, hook.arg);
    pthread_rwlock_unlock(&hook.lock);
    errno = saved_errno;
}
