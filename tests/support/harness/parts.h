/* What the harness's own files need from each other. Tests use harness.h. */
#ifndef SLEY_TESTS_HARNESS_PARTS_H
#define SLEY_TESTS_HARNESS_PARTS_H

#include "support/harness.h"

/* Gives the number of checks that failed since the last call. */
size_t failed_checks_take(void);
void log_capture(void);
/* Prints and removes the lines that no test took, and gives their number. */
size_t log_report_untaken(void);
void random_restart(void);
/* Sets up the load if SLEY_TEST_BUSY asks for it. Gives N if one test in N is to run. */
size_t load_prepare(void);
bool is_child(int argc, char **argv);
/* Gives the child's exit code. */
int child_main(char **argv);

/* Whether the whole program runs on the back end sim. */
bool run_is_simulated(void);
void joined_threads_free(void);

/* A forked child inherits no timer. */
void watchdog_restart_in_child(void);

/* NULL, unless the program's own system calls lead to the simulation: see tests/sim/kernel_calls.c.
 * Its tests then share the main thread's simulation, which outlasts each loop as a kernel does. */
extern const struct simulated_kernel {
    size_t (*descriptor_count)(void);
    void (*use_up_descriptors)(bool used_up);
} * simulated_kernel;

/* ---- What linux/ and windows/ each provide ---- */

/* The list of the tests that do not run on this system, or NULL. */
extern const char *const system_left_out;

sley_ns system_now(void);
void system_sleep(sley_ns duration);

/* Once in each process. The watchdog ends it that many seconds from now, or with 0 never. */
void guard_begin(bool in_child);
void watchdog_arm(int seconds);

/* Around each call, cmocka catches crashes and leaves them by longjmp. That cannot work from a
 * task, and it hides the reports of sley and the sanitizers, so their handlers are put back. */
void crash_actions_save(void);
void crash_actions_restore(void);

/* Runs tests on the back end sim. The second call gives one of them up, and does not return. */
int run_simulated(const char *program, const struct CMUnitTest tests[], size_t n);
void leave_simulated_test(const void *entry);

/* Runs this program with three arguments, and sets the child's process and output. */
void child_spawn(struct child *child, const char *flag, const char *distance, const char *arg);
/* Waits for its end, and sets its exit code and signal. */
void child_reap(struct child *child);
/* Some children are meant to crash. */
void child_prepare_to_crash(void);

/* Opens up to `most` sockets, which the next two calls make readable and empty. */
size_t crowd_open(int crowd[], size_t most);
void crowd_wake(void);
void crowd_calm(void);

/* Stalls the first thread after `first_ms` and then periodically, or with 0 no more. */
enum { STALL_MS = 60, STALL_PERIOD_MS = 400 };
void stalls_prepare(void);
void stalls_set(long first_ms);

#endif
