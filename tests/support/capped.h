/* Tests that run in a child process, under a cap on its memory and its CPU time. */
#ifndef SLEY_TESTS_CAPPED_H
#define SLEY_TESTS_CAPPED_H

#include "harness.h"

#include <stdio.h>
#include <string.h>

enum { ROOM_MIB = 96, CPU_SECONDS = 10 };

static char last_line[2048];

static inline void keep_line(const char *line, void *arg)
{
    (void)arg;
    snprintf(last_line, sizeof last_line, "%s", line);
}

/* Whether the child's last log line holds `text`. It forgets that line. */
static inline bool logged(const char *text)
{
    bool found = strstr(last_line, text);
    last_line[0] = '\0';
    return found;
}

/* Sanitizers need address space without bound, and end a program that asks for too much. */
static inline void apply_caps(void)
{
    sley_log_set_hook(keep_line, NULL);
    if (!HAS_POSIX)
        return;
    rlim_t bytes = address_space_bytes() + ((size_t)ROOM_MIB << 20);
    if (!UNDER_SANITIZER)
        check_equal(setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}), 0);
    check_equal(setrlimit(RLIMIT_CPU, &(struct rlimit){CPU_SECONDS, CPU_SECONDS}), 0);
}

/* Defines a test, whose body follows. The body runs in a child, so it uses check(). */
#define CAPPED_TEST(name)                           \
    static void name##_body(void);                  \
    static int name##_child(const char *unused)     \
    {                                               \
        (void)unused;                               \
        apply_caps();                               \
        name##_body();                              \
        check_equal(run_in_task(sley_sleep(1)), 0); \
        return sley_loop_close();                   \
    }                                               \
    static void name(void **state)                  \
    {                                               \
        (void)state;                                \
        assert_child_succeeds(name##_child, "");    \
    }                                               \
    static void name##_body(void)

#endif
