/* A real redis-server with a client of it, and short ways to run commands. */
#ifndef SLEY_REDIS_TESTS_FIXTURE_H
#define SLEY_REDIS_TESTS_FIXTURE_H

#include "support/daemon.h"

#include <sley/redis.h>

struct fixture {
    struct daemon server;
    const char *address;
    sley_redis *client; /* With the default options. */
    sley_redis *other;  /* A second one, to act and to watch from outside. */
};

#define redis_test(fn) cmocka_unit_test_setup_teardown(fn, redis_set_up, redis_tear_down)
int redis_set_up(void **state);
int redis_tear_down(void **state);

/* Replaces the fixture's client. */
void reopen(struct fixture *f, const char *address, sley_redis_options options);

/* What `last_reply` holds after an op with that result, as text: `12`, `'text'`, `+OK`, `nil`,
 * `[1 -ERR x]`; for a failure, the errno's name and why. It clears the reply. */
extern sley_redis_reply last_reply;
const char *describe(ssize_t result);
#define ask(r, ...) describe(sley_await(sley_redis_command(r, &last_reply, __VA_ARGS__)))
#define assert_answer(expected, r, ...) assert_string_equal(ask(r, __VA_ARGS__), expected)
#define assert_contains(text, part) assert_contains_at(text, part, __LINE__)
void assert_contains_at(const char *text, const char *part, int line);

/* Awaits `n` tasks, and gives their first failure. */
ssize_t run_side_by_side(size_t n, sley_task_fn *fn, void *arg);

/* A number from the server's INFO, such as "blocked_clients". */
long server_info(struct fixture *f, const char *name);

/* Such as "EBADF" for -EBADF. */
const char *error_name(ssize_t result);

#endif
