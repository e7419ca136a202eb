/* A real PostgreSQL that all tests share, clients of it, and a relay that tampers with traffic. */
#ifndef SLEY_PG_TESTS_FIXTURE_H
#define SLEY_PG_TESTS_FIXTURE_H

#include "support/daemon.h"

#include <sley/pg.h>

/* `db` has one connection. `other` acts and watches from outside. The table `notes (n int primary
 * key)` is empty as each test begins. */
extern sley_pg *db, *other;
extern sley_pg_result result;

#define pg_test(fn) cmocka_unit_test_setup_teardown(fn, pg_set_up, pg_tear_down)
int pg_set_up(void **state);
int pg_tear_down(void **state);

const char *server_port(void);
/* Replaces `db`. The formatted settings take the place of the usual ones. */
__attribute__((format(printf, 2, 3))) void reopen(sley_pg_options options, const char *format, ...);

/* The first value that the op puts in `result`, which it clears; "NULL"; or why it failed. */
const char *first_value(sley_op *op);
#define ask(client, ...) first_value(sley_pg_query(client, &result, __VA_ARGS__))
#define assert_answer(expected, client, ...) assert_string_equal(ask(client, __VA_ARGS__), expected)
#define assert_notes(expected)     \
    assert_answer(expected, other, \
                  "select coalesce(string_agg(n::text, ' ' order by n), '') from notes")

/* The op yields `status`, and `result` has that doubt and those words. */
#define assert_fails(op, status, doubt, words) \
    assert_true(has_failed(sley_await(op), status, doubt, words))
bool has_failed(ssize_t actual, ssize_t status, bool doubt, const char *words);

/* Runs the loop until that many statements wait in pg_sleep(), or for a lock. */
void wait_for_waiters(const char *count);
/* Starts the op, cancels it once its statement waits on the server, and gives its result. */
ssize_t cancel_once_waiting(sley_op *op);

enum tampering {
    HOLD_CANCELS,
    LOSE_FIRST_CANCEL,
    END_WITH_FULL_RECORD, /* It speaks TLS, and puts the last 16 KiB of an answer in one record. */
};
extern struct relay {
    sley_event arrived, released; /* A request is held until `released` is set. */
    size_t requests;
} relay;
/* Replaces `db` with a client that goes through the relay. */
void reopen_through_relay(sley_pg_options options, enum tampering how);

#endif
