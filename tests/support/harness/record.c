/* Records what any thread reports during a test: failed checks, log lines and the trace. */
#include "support/harness.h"
#include "support/harness/parts.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_REPORTS = 20, TRACE_SIZE = 8192 };

struct log_line {
    struct log_line *next;
    char text[];
};

static atomic_size_t failed_checks;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct log_line *log_lines;
static char trace_words[TRACE_SIZE];

/* Gives whether this failure is still worth printing. */
static bool count_failure(void) { return atomic_fetch_add(&failed_checks, 1) < MAX_REPORTS; }

bool check_at(bool holds, const char *text, const char *file, int line)
{
    if (!holds && count_failure())
        (void)fprintf(stderr, "%s:%d: check failed: %s\n", file, line, text);
    return holds;
}

bool check_equal_at(intmax_t actual, intmax_t expected, const char *text, const char *file,
                    int line)
{
    if (actual != expected && count_failure())
        (void)fprintf(stderr, "%s:%d: check failed: %s is %jd, not %jd\n", file, line, text, actual,
                      expected);
    return actual == expected;
}

size_t failed_checks_take(void) { return atomic_exchange(&failed_checks, 0); }

static void keep_log_line(const char *text, void *arg)
{
    (void)arg;
    size_t size = strlen(text) + 1;
    struct log_line *line = malloc(sizeof *line + size);
    if (!line)
        abort();
    memcpy(line->text, text, size);
    pthread_mutex_lock(&lock);
    line->next = log_lines;
    log_lines = line;
    pthread_mutex_unlock(&lock);
}

void log_capture(void) { sley_log_set_hook(keep_log_line, NULL); }

static size_t remove_log_lines(const char *text, size_t to_print)
{
    size_t removed = 0;
    pthread_mutex_lock(&lock);
    for (struct log_line **link = &log_lines; *link;) {
        struct log_line *line = *link;
        if (!strstr(line->text, text)) {
            link = &line->next;
            continue;
        }
        if (removed++ < to_print)
            (void)fprintf(stderr, "unexpected log line: %s\n", line->text);
        *link = line->next;
        free(line);
    }
    pthread_mutex_unlock(&lock);
    return removed;
}

size_t log_take(const char *text) { return remove_log_lines(text, 0); }

size_t log_report_untaken(void) { return remove_log_lines("", MAX_REPORTS); }

void trace(const char *format, ...)
{
    pthread_mutex_lock(&lock);
    size_t used = strlen(trace_words);
    if (used > 0 && used < TRACE_SIZE - 1)
        trace_words[used++] = ' ';
    va_list args;
    va_start(args, format);
    int size = vsnprintf(trace_words + used, TRACE_SIZE - used, format, args);
    va_end(args);
    pthread_mutex_unlock(&lock);
    check(size >= 0 && used + (size_t)size < TRACE_SIZE);
}

const char *trace_take(void)
{
    static char taken[TRACE_SIZE];
    pthread_mutex_lock(&lock);
    memcpy(taken, trace_words, TRACE_SIZE);
    trace_words[0] = '\0';
    pthread_mutex_unlock(&lock);
    return taken;
}
