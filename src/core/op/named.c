/* The names that users give to ops. */
#include "core/op/named.h"

#include "core/op/op_info.h"
#include "core/task/coroutine.h"
#include "core/task/task.h"

#include <sley/combine.h>

#include <string.h>

static void describe(const sley_op *op, sley__op_info *out)
{
    out->name = ((const sley__named *)op)->name;
}

const sley__op_class sley__named_class = {.name = "named",
                                          .start = sley__wrapper_start,
                                          .cancel = sley__wrapper_cancel,
                                          .destroy = sley__wrapper_destroy,
                                          .child_ended = sley__wrapper_child_ended,
                                          .starts_cancelled = true,
                                          .describe = describe};

sley_op *sley_named(const char *name, sley_op *op)
{
    if (!name)
        return op;
    size_t size = strlen(name) + 1;
    sley__named *self = sley__wrapper_new(&sley__named_class, sizeof *self + size, op);
    if (self)
        memcpy(self->name, name, size);
    return (sley_op *)self;
}

const char *sley__op_given_name(const sley_op *op)
{
    for (op = op->parent; op && !sley__op_runs_code(op); op = op->parent)
        if (op->cls == &sley__named_class)
            return ((const sley__named *)op)->name;
    return NULL;
}

const char *sley__task_name(const sley__task *task)
{
    const char *name = NULL;
    for (; task && !name; task = sley__task_awaiting(&task->op))
        name = sley__op_given_name(&task->op);
    return name;
}

void sley__name_copy(char *to, size_t room, const char *name)
{
    size_t size = name ? strnlen(name, room - 1) : 0;
    while (size > 0 && (name[size] & 0xc0) == 0x80)
        size--;
    if (size > 0)
        memcpy(to, name, size);
    to[size] = '\0';
}
