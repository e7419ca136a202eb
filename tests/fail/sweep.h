/* Runs a scenario again and again, with each of its calls failing in turn.
 *
 * A scenario passes every result through ok(), succeeds() or gives(), gives up at a failure, and
 * releases what it has made. It uses check() for what must hold whatever fails. After each trial:
 *
 *   - any error was caused by a fault, and names it or one of its usual consequences;
 *   - the scenario succeeds when nothing fails;
 *   - no memory, mapping, descriptor, thread or child is left once the loop has closed.
 *
 * A program's first argument picks scenarios by name. Each runs in an empty folder. A failure
 * names the call that was made to fail, with its place for addr2line. SLEY_TEST_LOG=1 shows what
 * sley logs. */
#ifndef SLEY_TESTS_FAIL_SWEEP_H
#define SLEY_TESTS_FAIL_SWEEP_H

#include "faults.h"
#include "support/daemon.h"

struct scenario {
    const char *name;
    void (*run)(void);
    /* Errors that a fault may lead to, other than its own and those of a broken connection. */
    int also[4];
    /* For a slow one: only one point in so many is tried, unless SLEY_TEST_EVERY_POINT is set. */
    long sample;
    /* The same whatever is set, for one with thousands of like calls. */
    long stride;
    /* For a call that waits for a shortage to end: it does after so many refusals. */
    long shortage;
    /* Also gives each fault point a new process, for what sley does only once. */
    bool first_use;
    /* How many threads may stay for a time, or for good. */
    size_t kept_threads;
    /* NAME=VALUE, for its processes. */
    const char *setting;
    /* It fills a cache, such as that of TLS sessions, so leaks are left to the sanitizer. */
    bool keeps_memory;
    /* Runs once in the test's own process, and gives scenario_peer(). */
    const char *(*set_up)(void);
};

#define SCENARIO(...)                                              \
    {                                                              \
        .name = SCENARIO_NAME_(__VA_ARGS__, 0), .run = __VA_ARGS__ \
    }
#define SCENARIO_NAME_(fn, ...) #fn

#define SWEEP(...)                                                     \
    int main(int argc, char **argv)                                    \
    {                                                                  \
        static const struct scenario scenarios[] = {__VA_ARGS__};      \
        return sweep_main(scenarios, COUNT_OF(scenarios), argc, argv); \
    }
int sweep_main(const struct scenario scenarios[], size_t n, int argc, char **argv);

/* For set_up to open and start. It is closed after the sweep. */
extern struct daemon peer;
const char *scenario_peer(void);

/* ---- For scenarios, on any thread. Each tells whether to go on, and records a failure. ---- */

#define ok(result) ok_at(result, __FILE__, __LINE__)
#define succeeds(op) ok(sley_await(op))
/* Any success but `expected` is a wrong result. `expected` may itself be an error. */
#define is(result, expected) is_at(result, (ssize_t)(expected), __FILE__, __LINE__)
#define gives(op, expected) is(sley_await(op), expected)
bool ok_at(ssize_t result, const char *file, int line);
bool is_at(ssize_t result, ssize_t expected, const char *file, int line);

/* For a wait that a fault may rightly leave unanswered, such as that for a lost datagram. It has a
 * time limit only in a trial. */
sley_op *unless_starved(sley_op *op);

enum { MOST_TRAFFIC = 128 << 10 };
const char *traffic_at(size_t offset);

/* Writes `size` bytes of traffic to `to` in pieces of many sizes, and ends it, while reading
 * them from `from` in every way there is. */
sley_op *transfer(sley_stream *to, sley_stream *from, size_t size);
sley_op *send_traffic(sley_stream *to, size_t size);
sley_op *expect_traffic(sley_stream *from, size_t size);
/* A TCP connection on loopback. The caller closes both ends, whatever the result. */
bool connect_pair(sley_stream **client, sley_stream **server);
bool listen_anywhere(sley_listener **out, char address[SLEY_ADDR_TEXT]);

/* ---- For the sweep ---- */

struct outcome {
    ssize_t error; /* The first, though any other takes the place of -ECANCELED. */
    const char *file;
    int line;
};
/* `patience` is the limit of unless_starved(), and 0 in a run that must succeed. */
void outcome_begin(sley_ns patience);
struct outcome outcome_take(void);
bool in_trial(void);

#endif
