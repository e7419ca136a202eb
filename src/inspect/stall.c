/* Says why another thread's loop does not answer.
 *
 * That thread cannot be asked, and publishing each turn would slow every program. So its state is
 * read from outside, as a debugger would. The thread may move on and free what is being read, so
 * all is copied by sley__read_memory(), and the copies count only if the same turn is still going.
 */
#include "inspect/stall.h"

#include "core/loop/loop.h"
#include "core/op/named.h"
#include "platform/host/self.h"

enum { MOST_ANCESTORS = 256, MOST_TRIES = 3 };

#define READ(copy, original) sley__read_memory(&(copy), &(original), sizeof(copy))

typedef struct culprit {
    const sley__task *task; /* NULL in a callback. */
    sley_task_fn *fn;
    char name[SLEY__KEPT_NAME_SIZE];
} culprit;

/* A byte at a time, since the memory after the name may not be mapped. */
static void read_name(culprit *out, const sley__named *named)
{
    char name[sizeof out->name + 1] = "";
    for (size_t i = 0; i < sizeof out->name && READ(name[i], named->name[i]) && name[i]; i++)
        continue;
    sley__name_copy(out->name, sizeof out->name, name);
}

/* Finds what sley__task_name() would. */
static void find_name(culprit *out)
{
    const sley_op *at = &out->task->op;
    bool awaited = true;
    sley_op op;
    for (int steps = 0; at && steps < MOST_ANCESTORS && READ(op, *at); steps++, at = op.parent) {
        if (op.cls == &sley__named_class) {
            read_name(out, (const sley__named *)at);
            return;
        }
        if (op.cls == &sley__task_class) {
            if (!awaited)
                return;
            awaited = op.flags & SLEY__OP_AWAITED;
        }
    }
}

static bool find_culprit(culprit *out, const sley_loop *loop)
{
    size_t turns, turns_after;
    const sley__task *task_after;
    *out = (culprit){0};
    if (!READ(turns, loop->turns) || !READ(out->task, loop->task))
        return false;
    if (out->task && READ(out->fn, out->task->fn))
        find_name(out);
    return READ(task_after, loop->task) && task_after == out->task &&
           READ(turns_after, loop->turns) && turns_after == turns;
}

void sley__stall_describe(sley__text *text, const sley_loop *loop)
{
    culprit found;
    bool known = false;
    for (int tries = 0; !known && tries < MOST_TRIES; tries++)
        known = find_culprit(&found, loop);
    if (!known) {
        sley__text_add(text, "it is busy, or is not running its loop");
    } else if (found.task && !found.fn) {
        sley__text_add(text, "it is not running its loop");
    } else {
        sley__text_add(text, "a task or callback holds its loop: ");
        if (found.fn)
            sley__text_add_task(text, found.fn, *found.name ? found.name : NULL);
        else
            sley__text_add(text, "a callback");
    }
}
