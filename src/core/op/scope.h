/* Scopes, which own the ops that are started beside their starter. */
#ifndef SLEY_CORE_OP_SCOPE_H
#define SLEY_CORE_OP_SCOPE_H

#include "core/op/parent.h"
#include "core/time/alarm.h"

#include <stdatomic.h>

typedef struct sley__scope sley__scope;

/* A scope has one body, the op that it was made for, and any number of members, the ops that were
 * started inside it with sley_start() or sley_spawn(). It ends when all of them have.
 *
 * There are four kinds: a user's, a thread's root, the root of a pool or strand, and the remote
 * scope of a sley_on(), which stands for the caller's scope on the other executor. Every hook is
 * optional. */
typedef struct sley__scope_kind {
    /* The scope is empty, and is about to get a member. */
    void (*occupied)(sley__scope *scope, sley_loop *loop);
    /* Replaces the usual handling of the body's result. */
    void (*body_ended)(sley__scope *scope, ssize_t result);
    /* Replaces sley__scope_cancel_at(). */
    void (*relay)(sley__scope *scope, sley_ns deadline, ssize_t failure);
    /* No member is left on this thread. The hook calls sley__scope_end_waits(), now or later. */
    void (*drained)(sley__scope *scope);
} sley__scope_kind;

/* What cancelling a scope reaches. For a remote scope, it depends on the ops between the caller's
 * scope and the sley_on(). */
typedef enum __attribute__((packed)) sley__reach {
    SLEY__REACH_ALL,
    SLEY__REACH_MEMBERS, /* A shield is in the way of the body. */
    SLEY__REACH_NOTHING, /* It refuses to be cancelled. */
} sley__reach;

/* A sley_scope_wait() on another executor, inside a sley_on() of the scope's body. That sley_on()
 * has a member here, which waits for all the other members. */
typedef struct sley__remote_wait {
    sley__link link;
    void (*end)(struct sley__remote_wait *remote_wait);
} sley__remote_wait;

/* One sley_with(). */
typedef struct sley__context_value {
    const void *key;
    void *value;
    const struct sley__context_value *outer;
} sley__context_value;

/* The innermost entry for `key`, from `entry` outwards, or NULL. */
static inline const sley__context_value *sley__context_find(const sley__context_value *entry,
                                                            const void *key)
{
    while (entry && entry->key != key)
        entry = entry->outer;
    return entry;
}

/* What a user's blocking call knows of the op that it runs for. */
typedef struct sley__blocking_call {
    const sley__context_value *context;
    atomic_bool cancelled;
} sley__blocking_call;

/* Few scopes have one, so it is allocated apart. */
typedef struct sley__scope_timer {
    sley__alarm alarm;
    sley__scope *scope;
} sley__scope_timer;

struct sley__scope {
    sley__branch branch; /* Its children are the members: all that was started but the body. */
    sley_op *body;       /* NULL once it has ended. */
    const sley__scope_kind *kind;
    struct sley_strand *strand;         /* That its ops run in, if any. */
    const sley__context_value *context; /* The innermost, or NULL. */
    size_t members;
    sley__list waiters;       /* The remote waits, and then the ops of sley_scope_wait(). */
    sley__scope_timer *timer; /* NULL unless it is to be cancelled later. */
    ssize_t result;
    ssize_t failure; /* The first of a member, or with `fail_fast` of the body too. */
    unsigned remote_wait_count;
    bool cancelled; /* Its members are cancelled, and new ones start so. */
    bool fail_fast;
    sley__reach reach;
    bool closed_to_wait; /* A remote scope made inside a member, which would wait for itself. */
};

/* The `index` of a scope's body. */
enum { SLEY__SCOPE_BODY = 1 };

/* Hooks for every op that is a scope. */
void sley__scope_cancel(sley_op *op, sley_loop *loop);
ssize_t sley__scope_child_ended(sley_op *op, sley_loop *loop, uint32_t index, ssize_t result);

static inline bool sley__op_is_scope(const sley_op *op)
{
    return op->cls->child_ended == sley__scope_child_ended;
}

/* Sets all but the op. `body` may be NULL. */
void sley__scope_init(sley__scope *scope, const sley__scope_kind *kind, sley_op *body);

/* For a scope that is an ordinary op. Its class adds a `start`. */
void sley__scope_destroy(sley_op *op);
#define SLEY__SCOPE_OP(op_name)                                                      \
    .name = (op_name), .cancel = sley__scope_cancel, .destroy = sley__scope_destroy, \
    .child_ended = sley__scope_child_ended, .starts_cancelled = true

/* Allocates `size` bytes that begin with such a scope. NULL, with `body` discarded, on failure. */
void *sley__scope_new(const sley__op_class *cls, size_t size, sley_op *body);

/* A scope that is starting takes over the strand and the context of the one around it. */
void sley__scope_inherit(sley__scope *scope);

/* Starts the body. Gives the scope's result, or SLEY__PENDING. */
ssize_t sley__scope_start_body(sley__scope *scope, sley_loop *loop, unsigned flags);

/* Starts `op` as a member. Gives its result, or SLEY__PENDING. */
ssize_t sley__scope_adopt(sley__scope *scope, sley_loop *loop, sley_op *op);

/* Its two halves, for a caller that starts the op itself. The first gives the op's flags, and the
 * second is due if the op ends in its start. */
SLEY__INLINE unsigned sley__scope_count_member(sley__scope *scope, sley_loop *loop)
{
    if (sley__unlikely(scope->branch.live == 0))
        scope->kind->occupied(scope, loop);
    scope->branch.live++;
    scope->members++;
    return sley__op_watch | (scope->cancelled ? SLEY__OP_CANCELLED : 0);
}

void sley__scope_member_ended_at_once(sley__scope *scope, sley_loop *loop, ssize_t result);

/* Cancels the members, and any that come later, but not the body. */
void sley__scope_cancel_members(sley__scope *scope, sley_loop *loop);

/* Cancels the scope at `deadline` (0: now), because of `failure` if that is not 0. */
void sley__scope_cancel_at(sley__scope *scope, sley_loop *loop, sley_ns deadline, ssize_t failure);

/* Forgets a cancel that was asked for later, if there is one. */
void sley__scope_drop_timer(sley__scope *scope, sley_loop *loop);

/* Calls `remote_wait->end`, perhaps at once, when every member that is left has a remote wait. */
void sley__scope_add_remote_wait(sley__scope *scope, sley_loop *loop,
                                 sley__remote_wait *remote_wait);

/* Ends the waits and remote waits that have no member left to wait for. */
void sley__scope_end_waits(sley__scope *scope, sley_loop *loop);

/* What cancelling the scope of a started op would reach, if that op were its body. */
sley__reach sley__scope_reach(const sley_op *op);

/* The innermost scope around a started op. */
sley__scope *sley__scope_of(const sley_op *op);

/* Tells whether a started op is part of its scope's body, which may wait for the members. */
bool sley__scope_in_body(const sley_op *op);

#endif
