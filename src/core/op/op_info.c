/* What a pending op says about itself, for dumps and reports. */
#include "core/op/op_info.h"

#include "core/op/scope.h"
#include "core/task/task.h"
#include "platform/io/clock.h"

#include <stdarg.h>
#include <stdio.h>

bool sley__op_is_wrapper(const sley_op *op)
{
    const sley__op_class *cls = op->cls;
    return cls->cancel == sley__wrapper_cancel || cls->destroy == sley__wrapper_destroy ||
           cls->child_ended == sley__wrapper_child_ended;
}

static void describe_scope(sley__op_info *out, const sley__scope *scope)
{
    out->child = scope->body;
    out->children = &scope->branch.children;
    if (scope->strand)
        sley__op_info_add(out, "in strand %#zx", (size_t)scope->strand);
    if (scope->timer)
        sley__op_info_add_alarm(out, "to be cancelled", &scope->timer->alarm);
}

void sley__op_describe(sley__op_info *out, const sley_op *op, bool detailed)
{
    const sley__op_class *cls = op->cls;
    *out = (sley__op_info){.kind = cls->name, .detailed = detailed};
    if (cls == &sley__task_class)
        out->child = ((const sley__task *)op)->awaited;
    else if (sley__op_is_scope(op))
        describe_scope(out, (const sley__scope *)op);
    else if (sley__op_is_wrapper(op))
        out->child = ((const sley__wrapper *)op)->child;
    if (cls->describe)
        cls->describe(op, out);
}

void sley__op_info_add(sley__op_info *out, const char *format, ...)
{
    if (!out->detailed || out->size + sizeof ", " >= sizeof out->details)
        return;
    if (out->size > 0) {
        out->details[out->size++] = ',';
        out->details[out->size++] = ' ';
    }
    va_list args;
    va_start(args, format);
    int size = vsnprintf(out->details + out->size, sizeof out->details - out->size, format, args);
    va_end(args);
    out->size += size > 0 ? (size_t)size : 0;
}

void sley__op_info_add_time(sley__op_info *out, const char *what, sley_ns left)
{
    out->has_deadline = left < SLEY_FOREVER / 2;
    long long ms = left > 0 ? left / SLEY_MS(1) : 0;
    sley__op_info_add(out, "%s in %lld.%03lld s", what, ms / 1000, ms % 1000);
}

void sley__op_info_add_alarm(sley__op_info *out, const char *what, const sley__alarm *alarm)
{
    if (!sley__alarm_is_set(alarm))
        return;
    if (alarm->deadline == SLEY_FOREVER)
        sley__op_info_add(out, "never %s", what);
    else
        sley__op_info_add_time(out, what, alarm->deadline - sley__clock_steady());
}
