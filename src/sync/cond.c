/* Condition variables. */
#include "core/op/op_info.h"
#include "core/op/waiter.h"
#include "sync/mutex.h"

#include <sley/cond.h>
#include <sley/library.h>

#include <assert.h>

static_assert(sizeof(sley__wait_list) <= sizeof(sley_cond), "a condition fits its public struct");

/* The op has two steps: `child` waits for a notify, and then `acquirer` takes the mutex. */
typedef struct cond_wait {
    sley__acquirer acquirer;
    sley__waiter child;
    sley_mutex *mutex;
    uintptr_t hold; /* The mutex's as the wait began, which it gets back. */
    ssize_t result; /* The child's, or SLEY__PENDING. */
} cond_wait;

static sley__wait_list *inside(sley_cond *c) { return (sley__wait_list *)(void *)c; }

static void notify(sley_cond *c, size_t most)
{
    sley__waiters_wake(sley__wait_list_lock_and_latch(inside(c), most));
}

void sley_cond_notify_one(sley_cond *c) { notify(c, 1); }
void sley_cond_notify_all(sley_cond *c) { notify(c, SIZE_MAX); }

/* If the lock or the wait is not awaited, there is no stack to compare, and any holder will do. */
static bool has_its_lock(const cond_wait *self)
{
    const sley_op *op = &self->acquirer.op;
    const sley__fiber *owner = sley__mutex_owner(self->mutex);
    if (!owner || !(op->flags & SLEY__OP_AWAITED))
        return self->hold != 0;
    for (; op; op = op->parent)
        if (op->cls == &sley__task_class && ((const sley__task *)op)->fiber == owner)
            return true;
    return false;
}

static ssize_t wait_start(sley_op *op, sley_loop *loop)
{
    static const sley__op_class child_class = {.name = "notify",
                                               .destroy = sley__op_leave_on_stack};
    cond_wait *self = (cond_wait *)op;
    self->hold = sley__mutex_hold(self->mutex);
    if (!has_its_lock(self)) {
        sley_log("sley_cond_wait was started without its lock: lock the mutex first");
        return -EPERM;
    }
    self->result = SLEY__PENDING;
    self->child.op = (sley_op){.cls = &child_class, .parent = op};
    sley__waiter_lock_and_add(&self->child, loop);
    sley_mutex_unlock(self->mutex);
    return SLEY__PENDING;
}

static void wait_cancel(sley_op *op, sley_loop *loop)
{
    cond_wait *self = (cond_wait *)op;
    if (self->result == SLEY__PENDING)
        sley__waiter_cancel(&self->child.op, loop);
}

static ssize_t wait_child_ended(sley_op *op, sley_loop *loop, uint32_t index, ssize_t result)
{
    (void)index;
    ((cond_wait *)op)->result = result;
    return sley__acquirer_start(op, loop);
}

static ssize_t wait_take(sley__acquirer *acquirer)
{
    cond_wait *self = (cond_wait *)acquirer;
    sley__mutex_take(acquirer, self->hold);
    return self->result;
}

static void describe(const sley_op *op, sley__op_info *out)
{
    const cond_wait *self = (const cond_wait *)op;
    if (self->result == SLEY__PENDING)
        sley__op_info_add(out, "condition %#zx", (size_t)self->child.list);
    else
        sley__mutex_describe(op, out);
}

sley_op *sley_cond_wait(sley_cond *c, sley_mutex *m)
{
    static const sley__acquirer_class cls = {{.name = "cond_wait",
                                              .start = wait_start,
                                              .cancel = wait_cancel,
                                              .child_ended = wait_child_ended,
                                              .describe = describe},
                                             sley__mutex_acquirer_lock,
                                             wait_take,
                                             sley__mutex_acquirer_unlock};
    cond_wait *self = sley__acquirer_new(&cls, sizeof *self, &sley__mutex_inside(m)->permits, 1);
    if (self) {
        self->child.list = inside(c);
        self->mutex = m;
    }
    return (sley_op *)self;
}
