/* The names that users give to ops. */
#ifndef SLEY_CORE_OP_NAMED_H
#define SLEY_CORE_OP_NAMED_H

#include "core/op/parent.h"
#include "core/task/task.h"

typedef struct sley__named {
    sley__wrapper wrapper;
    char name[];
} sley__named;

extern const sley__op_class sley__named_class;

/* The name of the nearest sley_named() around a started op, below any task that awaits it. NULL
 * if there is none. Safe in a signal handler. */
const char *sley__op_given_name(const sley_op *op);

/* The innermost name on the task's stack, or NULL. */
const char *sley__task_name(const sley__task *task);

/* Copies as much of `name` as fits in `room`, cut between characters of UTF-8. NULL gives an empty
 * string. Safe in a signal handler. */
void sley__name_copy(char *to, size_t room, const char *name);

#endif
