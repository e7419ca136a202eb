/* Describes a loop's tree of scopes, tasks and ops.
 *
 * The tree is copied breadth first, since it may be deeper than any stack. Each node then gets a
 * hash of its subtree's shape, and of siblings with one shape only the first is shown. */
#include "inspect/tree.h"

#include "core/loop/loop.h"
#include "core/op/named.h"
#include "core/op/op_info.h"
#include "core/task/coroutine.h"
#include "platform/host/symbols.h"

#include <stdlib.h>

enum { MOST_FRAMES = 24, MOST_DEPTH = 48, MOST_KINDS = 64, LEAST_NESTING = 4 };

typedef struct node {
    const sley_op *op;
    size_t first, count; /* Its children. */
    size_t weight;       /* Ops in its subtree. */
    size_t alike;        /* Siblings that it stands for; 0 if another stands for it. */
    uint64_t own, shape;
    bool running;
} node;

typedef struct tree {
    sley_loop *loop;
    sley__text *text;
    node *nodes;
    size_t count, room, tasks;
    sley__table running;                 /* Fibers that are in the middle of a turn. */
    const sley__context *thread_context; /* NULL if the caller is on the thread's stack. */
} tree;

static const sley__task *as_task(const sley_op *op)
{
    return op->cls == &sley__task_class ? (const sley__task *)op : NULL;
}

/* ---- Stacks ---- */

/* Marks `task` as running. A task that has never parked runs inside its starter, so that is too. */
static void note_turns(tree *t, const sley__task *task)
{
    for (; task && task->fiber != &t->loop->thread_fiber; task = task->fiber->starter_task) {
        const sley__fiber *fiber = task->fiber;
        if (sley__table_find(&t->running, (uintptr_t)fiber))
            return;
        sley__entry *entry = malloc(sizeof *entry);
        t->text->cut |= !entry;
        if (entry)
            sley__table_add(&t->running, entry, (uintptr_t)fiber);
        t->thread_context = fiber->parked_before ? &t->loop->thread_fiber.context : &fiber->starter;
        if (fiber->parked_before)
            return;
    }
}

static bool is_running(const tree *t, const sley__task *task)
{
    if (task->fiber == &t->loop->thread_fiber)
        return !atomic_load_explicit(&t->loop->exit_state.running, memory_order_relaxed);
    return sley__table_find(&t->running, (uintptr_t)task->fiber) != NULL;
}

/* Of the tasks that share a stack, the innermost has the backtrace. */
static size_t backtrace_of(const tree *t, const node *n, uintptr_t frames[MOST_FRAMES])
{
    if (n->op->cls == &sley__coroutine_class) {
        size_t count = sley__coroutine_backtrace(n->op, frames, MOST_FRAMES);
        for (size_t i = 0; i < count; i++)
            frames[i]++; /* As a return address, which lies past the function's first byte. */
        return count;
    }
    const sley__task *task = as_task(n->op);
    if (!task || n->running)
        return 0;
    const sley__fiber *fiber = task->fiber;
    if (fiber != &t->loop->thread_fiber)
        return fiber->task == task ? sley__backtrace(&fiber->context, NULL, frames, MOST_FRAMES)
                                   : 0;
    if ((t->loop->plain_task->awaited ? fiber->task : t->loop->plain_task) != task)
        return 0;
    return sley__backtrace(t->thread_context, t->loop->inspect.run_frame, frames, MOST_FRAMES);
}

/* ---- Shapes ---- */

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

/* Numbers in a name do not count, so that "client 7" is like "client 12". */
static uint64_t own_shape(const tree *t, const node *n, const sley__op_info *info)
{
    uint64_t hash = mix(mix((uintptr_t)info->kind, sley__op_cancelled(n->op)), n->running);
    for (const char *c = info->name; c && *c; c++)
        if (*c < '0' || *c > '9')
            hash = mix(hash, (unsigned char)*c);
    if (as_task(n->op))
        hash = mix(hash, (uintptr_t)as_task(n->op)->fn);
    uintptr_t frames[MOST_FRAMES];
    for (size_t i = backtrace_of(t, n, frames); i-- > 0;)
        hash = mix(hash, frames[i]);
    return hash;
}

/* Libraries wrap their work in such ops, which would mean nothing to those who read a dump. */
static const sley_op *skip_transparent(const sley_op *op)
{
    while (op->cls->transparent) {
        const sley_op *child = ((const sley__wrapper *)op)->child;
        if (!child || sley__op_cancelled(op) != sley__op_cancelled(child))
            break;
        op = child;
    }
    return op;
}

static void add_node(tree *t, const sley_op *op)
{
    if (t->count == t->room) {
        size_t room = 2 * t->room + 64;
        node *nodes = t->text->cut ? NULL : realloc(t->nodes, room * sizeof *nodes);
        t->text->cut = !nodes;
        if (!nodes)
            return;
        t->nodes = nodes;
        t->room = room;
    }
    const sley__task *task = as_task(op);
    t->nodes[t->count++] = (node){.op = op, .weight = 1, .running = task && is_running(t, task)};
    t->tasks += task && task->fn && !task->is_block;
}

static void add_child(tree *t, const sley_op *op)
{
    op = skip_transparent(op);
    sley__op_info info;
    sley__op_describe(&info, op, false);
    if (!info.is_redundant)
        add_node(t, op);
}

static void copy_tree(tree *t)
{
    add_node(t, &t->loop->root.branch.op);
    for (size_t i = 0; i < t->count && !t->text->cut; i++) {
        sley__op_info info;
        sley__op_describe(&info, t->nodes[i].op, false);
        size_t first = t->count;
        if (info.child)
            add_child(t, info.child);
        if (info.children)
            sley__list_for_each (link, info.children)
                add_child(t, sley__child_at(link));
        node *n = &t->nodes[i];
        n->first = first;
        n->count = t->count - first;
        n->own = own_shape(t, n, &info);
    }
}

/* Gives the parent its shape and weight, and counts the children of each of the first MOST_KINDS
 * shapes. */
static void fold_children(tree *t, node *parent)
{
    node *kinds[MOST_KINDS];
    size_t known = 0;
    uint64_t sum = 0;
    for (size_t i = 0; i < parent->count; i++) {
        node *child = &t->nodes[parent->first + i];
        size_t kind = 0;
        while (kind < known && kinds[kind]->shape != child->shape)
            kind++;
        if (kind == known && known < MOST_KINDS)
            kinds[known++] = child;
        if (kind < known)
            kinds[kind]->alike++;
        sum += child->shape;
        parent->weight += child->weight;
    }
    parent->shape = mix(mix(parent->own, 1), sum);
}

/* ---- Showing ---- */

static void show_holder(const tree *t, const sley__fiber *holder)
{
    sley__text_add(t->text, ", held by ");
    for (size_t i = t->count; i-- > 0;) {
        const sley__task *task = as_task(t->nodes[i].op);
        if (task && task->fiber == holder && !task->is_block) {
            sley__text_add_task(t->text, task->fn, sley__op_given_name(&task->op));
            sley__text_add(t->text, " on stack %#zx", (size_t)holder);
            return;
        }
    }
    sley__text_add(t->text, "stack %#zx, which is another thread's or has ended", (size_t)holder);
}

static void show_task(const tree *t, const node *n, const char *name)
{
    const sley__task *task = as_task(n->op);
    const char *state = task->awaited || !task->fn ? "waiting" : "ready";
    if (task->is_block)
        sley__text_add(t->text, "the block");
    else
        sley__text_add_task(t->text, task->fn, name);
    sley__text_add(t->text, ": %s on stack %#zx", n->running ? "running" : state,
                   (size_t)task->fiber);
}

static void show_op(const tree *t, const node *n, const char *name)
{
    sley__op_info info;
    sley__op_describe(&info, n->op, true);
    sley__text_add_escaped(t->text, info.kind);
    if (name || info.name)
        sley__text_add_name(t->text, name ? name : info.name);
    if (info.size > 0) {
        sley__text_add(t->text, ": ");
        sley__text_add_escaped(t->text, info.details);
    }
    const sley__fiber *holder = info.holder ? sley__holder_in(info.holder) : NULL;
    if (holder)
        show_holder(t, holder);
}

static void show_backtrace(const tree *t, const node *n, int depth)
{
    uintptr_t frames[MOST_FRAMES];
    char symbol[SLEY__SYMBOL_SIZE];
    size_t count = backtrace_of(t, n, frames);
    for (size_t i = 0; i < count; i++)
        sley__text_add(t->text, "%*s| %s\n", 2 * depth, "", sley__frame_name(frames[i], symbol));
    if (count == MOST_FRAMES)
        sley__text_add(t->text, "%*s| ...\n", 2 * depth, "");
}

/* For recursion: follows the chain of single children below a task, and gives the innermost task
 * with the same function. Gives `n` itself if there are fewer than LEAST_NESTING. */
static const node *innermost_like(const tree *t, const node *n, size_t *nesting)
{
    const node *last = n;
    *nesting = 1;
    for (const node *below = n; as_task(n->op) && below->count == 1;) {
        below = &t->nodes[below->first];
        if (as_task(below->op) && as_task(below->op)->fn != as_task(n->op)->fn)
            break;
        if (as_task(below->op) && !as_task(below->op)->is_block) {
            last = below;
            ++*nesting;
        }
    }
    return *nesting >= LEAST_NESTING ? last : n;
}

static void show(const tree *t, const node *n, int depth)
{
    sley__text_add(t->text, "%*s", 2 * depth, "");
    if (n->alike > 1)
        sley__text_add(t->text, "%zu x ", n->alike);
    sley__op_info info;
    sley__op_describe(&info, n->op, false);
    const char *name = n->count == 1 ? info.name : NULL;
    if (name && t->nodes[n->first].op->cls != n->op->cls)
        n = &t->nodes[n->first];
    size_t nesting;
    n = innermost_like(t, n, &nesting);
    if (as_task(n->op))
        show_task(t, n, name);
    else
        show_op(t, n, name);
    if (nesting >= LEAST_NESTING)
        sley__text_add(t->text, ", the innermost of %zu that await one another", nesting);
    sley__text_add(t->text, sley__op_cancelled(n->op) ? " [cancelled]\n" : "\n");
    show_backtrace(t, n, depth + 1);

    size_t hidden = n->weight - 1;
    for (size_t i = 0; i < n->count && depth < MOST_DEPTH; i++) {
        const node *child = &t->nodes[n->first + i];
        if (child->alike)
            show(t, child, depth + 1);
        hidden -= child->alike * child->weight;
    }
    if (hidden)
        sley__text_add(t->text, "%*s... and %zu more ops\n", 2 * (depth + 1), "", hidden);
}

void sley__tree_describe(sley__text *text, sley_loop *loop)
{
    tree t = {.loop = loop, .text = text};
    note_turns(&t, loop->task);
    for (const sley__call *call = loop->call; call; call = call->outer)
        note_turns(&t, call->caller);
    copy_tree(&t);
    if (!text->cut) {
        for (size_t i = t.count; i-- > 0;)
            fold_children(&t, &t.nodes[i]);
        sley__text_add_thread(text, loop->inspect.thread_id);
        sley__text_add(text, ": tasks %zu, other ops %zu, turns %zu\n", t.tasks,
                       t.count - t.tasks - 2, loop->turns);
        show(&t, t.nodes, 1);
    }
    size_t cursor = 0;
    for (sley__entry *entry; (entry = sley__table_any(&t.running, &cursor)); free(entry))
        sley__table_remove(&t.running, entry);
    sley__table_free(&t.running);
    free(t.nodes);
}
