/* What every test program shares: a fresh loop for each test, and the checks around it.
 *
 *     static void sleep_gives_zero(void **state)
 *     {
 *         (void)state;
 *         assert_int_equal(sley_await(sley_sleep(0)), 0);
 *     }
 *
 *     RUN_TESTS(cmocka_unit_test(sleep_gives_zero))
 *
 * A program's first argument, if any, is a pattern that picks tests by name.
 *
 * cmocka fails a test by longjmp, so whatever is named assert_* belongs on the test's own stack.
 * Tasks, callbacks, other threads and child processes use check and check_equal. */
#ifndef SLEY_TESTS_HARNESS_H
#define SLEY_TESTS_HARNESS_H

#include "support/platform.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <sley/sley.h>

SLEY_BEGIN_DECLS

#include <cmocka.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Makes a call again for as long as it fails with EINTR. */
#define uninterrupted(call)                                \
    __extension__({                                        \
        ssize_t outcome;                                   \
        while ((outcome = (call)) < 0 && errno == EINTR) { \
        }                                                  \
        outcome;                                           \
    })

/* ---- Sanitizers ---- */

#ifdef __has_feature
#define COMPILER_HAS(feature) __has_feature(feature)
#else
#define COMPILER_HAS(feature) 0
#endif

#if defined(__SANITIZE_ADDRESS__) || COMPILER_HAS(address_sanitizer)
#define UNDER_ASAN 1
#else
#define UNDER_ASAN 0
#endif

#if defined(__SANITIZE_THREAD__) || COMPILER_HAS(thread_sanitizer)
#define UNDER_TSAN 1
#else
#define UNDER_TSAN 0
#endif

#define UNDER_SANITIZER (UNDER_ASAN + UNDER_TSAN > 0)

/* ---- Running tests ---- */

/* The exit status that CTest reports as skipped. */
enum { EXIT_SKIPPED = 77 };

/* Defines main for a list of cmocka_unit_test entries, with or without fixtures.
 *
 * Before a test's own set-up, the thread's loop is opened on the back end in SLEY_BACKEND; the
 * program exits with 77 (skipped) if the kernel refuses io_uring. After its own teardown the loop
 * is closed, unless the test did that. The test then fails if a descriptor leaked, a check failed
 * or a log line was not taken. */
#define RUN_TESTS(...)                                          \
    int main(int argc, char **argv)                             \
    {                                                           \
        static const struct CMUnitTest tests[] = {__VA_ARGS__}; \
        return run_table(tests, COUNT_OF(tests), argc, argv);   \
    }
int run_table(const struct CMUnitTest tests[], size_t n, int argc, char **argv);

/* Ends the program if the test is still running that many seconds from now. Each starts with 30.
 * The environment's SLEY_TEST_SLOWDOWN multiplies them. */
void watchdog_set(int seconds);

/* From any stack or thread: report a broken expectation and carry on. They give whether it held. */
#define check(condition) check_at((condition), #condition, __FILE__, __LINE__)
#define check_equal(actual, expected) \
    check_equal_at((intmax_t)(actual), (intmax_t)(expected), #actual, __FILE__, __LINE__)
bool check_at(bool holds, const char *text, const char *file, int line);
bool check_equal_at(intmax_t actual, intmax_t expected, const char *text, const char *file,
                    int line);

/* Skips the test, and prints the reason for ./dev matrix to report. */
#define skip_because(reason) \
    do {                     \
        say_skipped(reason); \
        skip();              \
    } while (0)
void say_skipped(const char *reason);

/* The program that runs this one, from SLEY_TEST_EMULATOR, or NULL. */
const char *emulator(void);
#define skip_if_emulated(lack)                  \
    do {                                        \
        if (emulator())                         \
            skip_because("the emulator " lack); \
    } while (0)

/* In a run on the back end sim, leaves the test out from here on, and prints why. */
void needs_the_real_world(const char *what);
/* The same, unless the program's system calls lead to the simulation. */
void needs_raw_sockets(void);

/* With SLEY_TEST_BUSY, each test's loop is kept busy: see load.c. The load stops when the loop
 * closes, and when the test reads process_cpu_time() or resident_bytes(). A test that opens another
 * loop can start it again. Without the variable, these do nothing. */
void load_start(void);
void load_stop(void);

/* In tests, the calls that count turns leave out those of the load. */
#define sley_run() own_turns(sley_run)
#define sley_poll() own_turns(sley_poll)
#define sley_run_one() own_turn(sley_run_one)
#define sley_poll_one() own_turn(sley_poll_one)
#define sley_run_for(limit) own_turns_within(limit)
ssize_t own_turns(ssize_t (*run)(void));
ssize_t own_turn(ssize_t (*run_one)(void));
ssize_t own_turns_within(sley_ns limit);

/* ---- Log lines, captured from every thread ---- */

/* Removes the captured lines that contain `text` ("" matches all), and gives their number. */
size_t log_take(const char *text);
#define assert_logged_once(text) assert_int_equal(log_take(text), 1)

/* ---- The order of events, from any thread ---- */

/* Adds one word to the trace. */
void trace(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Empties the trace, and gives its words joined by spaces. Valid until the next call. */
const char *trace_take(void);
#define assert_trace(words) assert_string_equal(trace_take(), words)

/* ---- Running ops ---- */

/* No op gives this, so it marks a result that has not been stored yet. */
#define PENDING ((ssize_t)-1000000)

/* Starts op. *result is PENDING until op has ended and the loop has run its handler. */
void start_into(ssize_t *result, sley_op *op);
/* A task that awaits op and gives its result. Run it: discarding it leaks op. */
sley_op *in_task(sley_op *op);
/* Awaits op in a task with a stack of its own, and gives its result. */
ssize_t run_in_task(sley_op *op);
/* The same, but cancels the task once it waits. An op that does not wait fails the test. */
ssize_t park_then_cancel(sley_op *op);
/* Waits for the future, releases it and gives its result. */
ssize_t join_and_release(sley_future *future);
/* Lets the loop (or, in a task, everything else) run until the condition holds. */
#define run_until(condition) \
    while (!(condition))     \
    let_others_run()
void let_others_run(void);

/* ---- Time ---- */

/* How late something may be on a loaded machine. */
#define SLACK (UNDER_SANITIZER ? SLEY_S(3) : SLEY_S(2))
/* For a count of rounds that make system calls, which take many times longer under Wine. */
#define FEWER_IF_SLOW(count) (HAS_POSIX ? (count) : (count) / 16)
/* A wait that no test sits out. */
#define AGES SLEY_S(600)

/* The system's clocks, read without sley. In a simulation, the first is the virtual one. */
sley_ns steady_now(void);
sley_ns process_cpu_time(void);
/* Blocks the thread, and so its loop. */
void block_for(sley_ns duration);
/* At least `duration` has passed since steady_now() gave `start`, and at most SLACK more. */
#define assert_elapsed(start, duration) \
    assert_in_range(steady_now() - (start), (duration), (duration) + SLACK)
#define assert_prompt(start) assert_elapsed(start, 0)

/* ---- Random numbers ---- */

/* Each test starts from the program's seed, which is printed at first use and can be set with
 * SLEY_TEST_SEED. Any thread may draw, but only one thread's draws repeat: give each thread a
 * state of its own, seeded with random_next(), and use random_below_from. */
uint64_t random_next(void);
size_t random_below(size_t bound);
size_t random_below_from(uint64_t *state, size_t bound);
void random_fill(void *buffer, size_t size);

/* ---- Threads and processes ---- */

/* In a run on the back end sim the thread is simulated, so it must not block in the system. */
pthread_t thread_start(void *(*fn)(void *arg), void *arg);
void *thread_join(pthread_t thread);
/* sem_wait(), which in a simulation lets the other threads run. */
void wait_on_semaphore(sem_t *semaphore);

/* An empty file that is gone once it is closed. */
int temporary_file(void);

size_t open_descriptor_count(void);
size_t thread_count(void);
size_t resident_bytes(void);
size_t address_space_bytes(void);

/* A child is a new run of this program that calls fn(arg) and exits with its result, or with 1 if a
 * check failed. It shares no memory, has no loop yet and logs to its standard error. It inherits
 * the environment and the descriptors that are not close-on-exec. */
typedef int child_fn(const char *arg);
struct child {
    pid_t pid;
    int output_fd;
    int process_fd;    /* Where a process is waited for through one. */
    int exit_code;     /* -1 if a signal ended it. */
    int signal;        /* 0 if it exited. */
    char output[8192]; /* The beginning of its standard output and error. */
};
void child_start(struct child *child, child_fn *fn, const char *arg);
/* Blocks until the child has ended, and fills in the rest of *child. */
void child_wait(struct child *child);
void run_in_child(struct child *child, child_fn *fn, const char *arg);
/* Zeroed memory whose descriptor children inherit. */
int shared_memory_create(size_t size);
void *shared_memory_map(int fd, size_t size);
void shared_memory_unmap(void *memory, size_t size);
/* For a child: has `fn` called with SIGSEGV at a bad access, even if the stack has overflowed. */
void call_at_fault(void (*fn)(int signo));
/* Fails the test, showing the child's output, unless it exits with 0. */
void assert_child_succeeds(child_fn *fn, const char *arg);

SLEY_END_DECLS

#endif
