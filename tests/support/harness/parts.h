/* What the harness's own files need from each other. Tests use harness.h. */
#ifndef SLEY_TESTS_HARNESS_PARTS_H
#define SLEY_TESTS_HARNESS_PARTS_H

#include <stdbool.h>
#include <stddef.h>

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

#endif
