/* The combinators with many children: all_of, any_of, all_ok, any_ok and sequence. */
#include "core/loop/turn.h"
#include "core/op/mistake.h"
#include "core/op/op_info.h"
#include "core/task/coroutine.h"

#include <sley/combine.h>

typedef enum rule { ALL_OF, ANY_OF, ALL_OK, ANY_OK, SEQUENCE } rule;

typedef struct group {
    sley__branch branch;
    sley__list unstarted;
    sley__job next_step; /* Of a sequence. */
    ssize_t result;
    rule rule;
    bool decided;      /* The result stands, and no more children take effect. */
    bool checks_first; /* Under SLEY_DEBUG: an any_of, whose first child's result nothing keeps. */
} group;

/* Takes a child's result into account, and tells whether it decides the group's. */
SLEY__INLINE bool decides(group *self, uint32_t index, ssize_t result)
{
    switch (self->rule) {
    case ALL_OF:
        if (result < 0 && self->result == 0)
            self->result = result;
        return false;
    case ANY_OF:
        if (result < 0 && sley__op_cancelled(&self->branch.op))
            return false;
        if (sley__unlikely(result < 0) && index == 0 && self->checks_first)
            sley__report_mistake_in(&self->branch.op,
                                    "the first op of a sley_any_of failed, yet the any_of yields "
                                    "0, its index: keep the op's result with sley_into");
        self->result = index;
        return true;
    case ALL_OK:
        self->result = result < 0 ? result : 0;
        return result < 0;
    case ANY_OK:
        self->result = result < 0 ? result : index;
        return result >= 0;
    default:
        self->result = result;
        return result < 0;
    }
}

/* The caller holds a count in `live`. */
SLEY__INLINE void judge(group *self, sley_loop *loop, uint32_t index, ssize_t result)
{
    if (!self->decided && decides(self, index, result)) {
        self->decided = true;
        sley__branch_sweep(&self->branch, loop);
    }
}

/* Gives up one count in `live`. */
static ssize_t release(group *self) { return --self->branch.live ? SLEY__PENDING : self->result; }

static unsigned flags_for(const group *self, const sley_op *child)
{
    unsigned flags = self->branch.op.flags & (SLEY__OP_DOWNWARD | SLEY__OP_WATCHED);
    if (self->decided)
        return SLEY__OP_DOWNWARD;
    if (flags & SLEY__OP_DOWNWARD && self->rule == SEQUENCE && child->index > 0)
        return flags | sley__op_flags_when_cancelled(child);
    return flags;
}

/* Starts every child that may start now. The caller holds a count in `live`. */
static void start_children(group *self, sley_loop *loop)
{
    for (sley__link *link; (link = sley__list_pop(&self->unstarted));) {
        sley_op *child = sley__child_at(link);
        uint32_t index = child->index;
        ssize_t result = sley__branch_start(&self->branch, loop, child, flags_for(self, child));
        if (result != SLEY__PENDING) {
            judge(self, loop, index, result);
            continue;
        }
        self->branch.live++;
        if (self->rule == SEQUENCE && !self->decided)
            return;
    }
}

static ssize_t group_start(sley_op *op, sley_loop *loop)
{
    group *self = (group *)op;
    self->branch.live = 1;
    start_children(self, loop);
    return release(self);
}

static void group_cancel(sley_op *op, sley_loop *loop)
{
    group *self = (group *)op;
    self->branch.live++;
    sley__branch_sweep(&self->branch, loop);
    if (release(self) != SLEY__PENDING)
        sley__op_end(op, loop, self->result);
}

static void take_next_step(sley__job *job, sley_loop *loop)
{
    group *self = sley__container_of(job, group, next_step);
    sley__call call;
    sley__call_enter(&call, loop, sley__scope_of(&self->branch.op));
    start_children(self, loop);
    sley__call_leave(&call, loop);
    if (release(self) != SLEY__PENDING)
        sley__op_end(&self->branch.op, loop, self->result);
}

static ssize_t group_child_ended(sley_op *op, sley_loop *loop, uint32_t index, ssize_t result)
{
    group *self = (group *)op;
    judge(self, loop, index, result);
    if (self->rule != SEQUENCE || sley__list_empty(&self->unstarted))
        return release(self);
    /* Ending an op must not start another, so the next step is queued. It inherits the count in
     * `live` of the child that has ended. */
    self->next_step.run = take_next_step;
    sley__loop_queue(loop, &self->next_step);
    return SLEY__PENDING;
}

static void group_destroy(sley_op *op)
{
    for (sley__link *link; (link = sley__list_pop(&((group *)op)->unstarted));)
        sley__op_destroy(sley__child_at(link));
    sley__op_free(op);
}

static void describe(const sley_op *op, sley__op_info *out)
{
    const group *self = (const group *)op;
    out->children = &self->branch.children;
    out->is_race = (self->rule == ANY_OF || self->rule == ANY_OK) && self->branch.live > 1;
    if (!sley__list_empty(&self->unstarted))
        sley__op_info_add(out, "more to start");
}

#define GROUP_CLASS(text)                                                                       \
    {                                                                                           \
        .name = (text), .start = group_start, .cancel = group_cancel, .destroy = group_destroy, \
        .child_ended = group_child_ended, .starts_cancelled = true, .describe = describe        \
    }

static const sley__op_class classes[] = {
    [ALL_OF] = GROUP_CLASS("all_of"),     [ANY_OF] = GROUP_CLASS("any_of"),
    [ALL_OK] = GROUP_CLASS("all_ok"),     [ANY_OK] = GROUP_CLASS("any_ok"),
    [SEQUENCE] = GROUP_CLASS("sequence"),
};

/* The nearest any_of or any_ok between `op` and its task, or NULL. */
static const group *race_above(const sley_op *op)
{
    for (op = op->parent; op && !sley__op_runs_code(op); op = op->parent)
        if (op->cls == &classes[ANY_OF] || op->cls == &classes[ANY_OK])
            return (const group *)op;
    return NULL;
}

bool sley__op_in_race(const sley_op *op) { return race_above(op); }

bool sley__op_leads_race(const sley_op *op)
{
    for (const group *race; (race = race_above(op)); op = &race->branch.op)
        if (!sley__list_empty(&race->unstarted))
            return true;
    return false;
}

SLEY__COLD static sley_op *discard_all(sley_op *const ops[], size_t n)
{
    for (size_t i = 0; i < n; i++)
        sley_discard(ops[i]);
    return NULL;
}

/* `result` is the group's until a child changes it. */
static sley_op *group_new(rule how, ssize_t result, sley_op *const ops[], size_t n)
{
    sley__list children = {0};
    unsigned flags = 0, height = 0;
    for (size_t i = 0; i < n; i++) {
        sley_op *child = ops[i];
        if (!child)
            return discard_all(ops, n);
        child->index = (uint32_t)i;
        flags |= child->flags;
        height = child->height > height ? child->height : height;
        sley__list_push(&children, &child->link);
    }
    if (height == SLEY__OP_MAX_HEIGHT)
        return sley__op_too_high(discard_all(ops, n));
    group *self = sley__op_new(&classes[how], sizeof *self);
    if (!self)
        return discard_all(ops, n);
    self->branch.op.flags = flags & (SLEY__OP_UPWARD | SLEY__OP_LENDS);
    self->branch.op.height = (uint8_t)(height + 1);
    self->branch.children = (sley__list){0};
    self->unstarted = children;
    self->result = result;
    self->rule = how;
    self->decided = false;
    self->checks_first = sley__op_watch && n > 0 && !sley__op_result_is_kept(ops[0]);
    return &self->branch.op;
}

sley_op *sley_all_of_n(sley_op *const ops[], size_t n) { return group_new(ALL_OF, 0, ops, n); }
sley_op *sley_all_ok_n(sley_op *const ops[], size_t n) { return group_new(ALL_OK, 0, ops, n); }
sley_op *sley_sequence_n(sley_op *const ops[], size_t n) { return group_new(SEQUENCE, 0, ops, n); }

sley_op *sley_any_of_n(sley_op *const ops[], size_t n)
{
    return group_new(ANY_OF, n ? -ECANCELED : -EINVAL, ops, n);
}

sley_op *sley_any_ok_n(sley_op *const ops[], size_t n)
{
    return group_new(ANY_OK, -EINVAL, ops, n);
}
