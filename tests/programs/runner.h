/* Runs a program on sley, through the public calls alone. */
#ifndef SLEY_TESTS_RUNNER_H
#define SLEY_TESTS_RUNNER_H

#include "program.h"

/* Makes the executors, for any number of programs. Without threads it needs a simulated loop. */
void runner_open(bool threaded);
void runner_close(void);

void runner_begin(const struct program *program, struct history *history);

/* What a driver can do. The model has the same four. */
void runner_poll(void);
void runner_move_clock(void);
void runner_finish(const struct node *leaf);
void runner_cancel(const struct node *spawn);

/* Waits for a threaded program, for at most `time`. Gives whether it is over. */
bool runner_wait(int time);

/* Releases the futures. Gives what went wrong that no event shows, or NULL. */
const char *runner_end(void);

#endif
