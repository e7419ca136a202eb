/* What a program on one thread must do, event for event. It uses nothing of sley's. */
#ifndef SLEY_TESTS_MODEL_H
#define SLEY_TESTS_MODEL_H

#include "program.h"

void model_begin(const struct program *program, struct history *history);

/* What a driver can do. The runner has the same four. */
void model_poll(void);
void model_move_clock(void);
void model_finish(const struct node *leaf);
void model_cancel(const struct node *spawn);

bool model_is_running(const struct node *node);
bool model_has_jobs(void);
bool model_is_over(void);

#endif
