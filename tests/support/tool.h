/* A program for tests to start as a child, which every system has: the test's own, given steps.
 *
 *     sley_process_run(TOOL("cat", "complain", "done\n", "exit", "3"), &options)
 *
 * cat           copies its input to its output     say TEXT        writes to its output
 * show PATH     writes the file                    complain TEXT   writes to its errors
 * env           writes its environment's lines     zeros COUNT     writes as many zeros
 * args ...      writes "[WORD]" for each word left touch PATH      makes an empty file
 * yes           writes "y\n" for ever              exit CODE       exits
 * sleep         waits for ever                     leave-sleeper   starts a child that sleeps */
#ifndef SLEY_TESTS_TOOL_H
#define SLEY_TESTS_TOOL_H

#include "harness.h"

#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The command is valid until the next one is made. */
#define TOOL(...) tool_command(ARGV(__VA_ARGS__))
const char *const *tool_command(const char *const steps[]);

/* For the harness: takes the steps and exits, if this run of the program is the tool. */
void tool_run_if_asked(int argc, char **argv);

/* ---- Each system has its own of these ---- */

const char *own_program(void);
/* This process's, in UTF-8. The environment is without what the system adds to any other. */
char **own_arguments(char **argv);
char **own_environment(void);

/* Whether this process has a child that is running, or that has yet to be reaped. */
bool has_children(void);
/* Blocks until that child, or with 0 the only one, has ended. It is not reaped. */
void await_end_of(pid_t pid);

#endif
