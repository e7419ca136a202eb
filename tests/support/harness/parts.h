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

#endif
