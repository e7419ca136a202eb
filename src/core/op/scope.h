/* Scopes, which own the ops that are started beside their starter. */
#ifndef SLEY_CORE_OP_SCOPE_H
#define SLEY_CORE_OP_SCOPE_H

#include "core/op/parent.h"
#include "core/time/alarm.h"

typedef struct sley__scope sley__scope;

/* How the kinds of scope differ: a user's, a thread's root, an executor scope, and the stand-in for
 * a scope on another executor. Every hook is optional. */
typedef struct sley__scope_kind {
    /* It has no member and is about to get one. */
    void (*occupied)(sley__scope *scope, sley_loop *loop);
    /* Its body has ended. */
    void (*body_ended)(sley__scope *scope, ssize_t result);
    /* Takes the place of cancelling it at `deadline` (0: now), for `failure` if that is not 0. */
    void (*relay)(sley__scope *scope, sley_ns deadline, ssize_t failure);
    /* Waits for it could end, as far as this thread knows. sley__scope_end_waits() is to follow. */
    void (*drained)(sley__scope *scope);
} sley__scope_kind;

/* What cancelling a scope reaches. For a stand-in, that depends on the way from the real scope. */
typedef enum __attribute__((packed)) sley__reach {
    SLEY__REACH_ALL,
    SLEY__REACH_MEMBERS, /* A shield is in the way of the body. */
    SLEY__REACH_NOTHING, /* It refuses to be cancelled. */
} sley__reach;

/* A wait for all other members, by one that stands for a part of the body on another executor. */
typedef struct sley__remote_wait {
    sley__link link;
    void (*end)(struct sley__remote_wait *remote_wait);
} sley__remote_wait;

struct sley__scope {
    sley__branch branch; /* Its children are the members: all that was started but the body. */
    sley_op *body;       /* NULL once it has ended. */
    const sley__scope_kind *kind;
    struct sley_strand *strand; /* That its ops run in, if any. */
    size_t members;
    sley__list waiters, remote_waits;
    size_t remote_wait_count;
    sley__alarm alarm;
    ssize_t result;
    bool cancelled; /* Its members are, and new ones will be. */
    bool fail_fast, failed;
    sley__reach reach;
    bool closed_to_wait; /* A stand-in whose body is part of a member where it came from. */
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

/* Starts the body. Gives the scope's result, or SLEY__PENDING. */
ssize_t sley__scope_start_body(sley__scope *scope, sley_loop *loop, unsigned flags);

/* Starts `op` as a member. Gives its result, or SLEY__PENDING. */
ssize_t sley__scope_adopt(sley__scope *scope, sley_loop *loop, sley_op *op);

/* Cancels the members, and any that come later, but not the body. */
void sley__scope_cancel_members(sley__scope *scope, sley_loop *loop);

/* Cancels the scope at `deadline` (0: now), because of `failure` if that is not 0. */
void sley__scope_cancel_at(sley__scope *scope, sley_loop *loop, sley_ns deadline, ssize_t failure);

/* Calls `remote_wait->end`, perhaps at once, when every member that is left keeps a remote wait. */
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
