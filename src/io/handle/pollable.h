/* A handle from which ops take items, oldest op first: a listener's clients, a set's signals, or
 * changes to watched paths. An item is taken only for an op that waits, so a cancel loses none. */
#ifndef SLEY_IO_HANDLE_POLLABLE_H
#define SLEY_IO_HANDLE_POLLABLE_H

#include "io/handle/bound_op.h"

typedef struct sley__pollable sley__pollable;

typedef struct sley__pollable_class {
    sley__binding_class binding; /* SLEY__POLLABLE(noun) */
    /* Takes one item for `wait` and gives its result. With none, it gives -EAGAIN. */
    int (*take)(sley__pollable *pollable, sley__bound_op *wait);
    /* The back end has reported news, and takes follow. Optional. */
    void (*woken)(sley__pollable *pollable);
    /* `fd` is a socket, which is polled for input. Otherwise it is for sley__handle_await(). */
    bool is_socket;
} sley__pollable_class;

/* The first member of a struct from malloc. The last reference frees it. */
struct sley__pollable {
    sley__binding binding;
    int fd;
    sley__list waits;
    sley__request request;
};

/* It takes `fd` over. */
void sley__pollable_init(sley__pollable *pollable, const sley__pollable_class *cls, int fd);

/* The first step of a close: fails the waits, and releases the descriptor from the back end. */
void sley__pollable_stop(sley__pollable *pollable, sley_loop *loop);

void sley__pollable_close(sley__binding *binding, sley_loop *loop);
void sley__pollable_evict(sley__binding *binding, sley_loop *loop, bool exiting);
void sley__pollable_free(sley__binding *binding);

#define SLEY__POLLABLE(text)                   \
    .binding = {.noun = (text),                \
                .close = sley__pollable_close, \
                .evict = sley__pollable_evict, \
                .free = sley__pollable_free}

/* ---- The ops, each of which is a bound op that waits for one item ---- */

static inline sley__pollable *sley__pollable_of(const sley__bound_op *wait)
{
    return (sley__pollable *)wait->binding;
}

ssize_t sley__pollable_wait_start(sley_op *op, sley_loop *loop);
void sley__pollable_wait_cancel(sley_op *op, sley_loop *loop);

#define SLEY__POLLABLE_WAIT(text)                                                             \
    .name = (text), .start = sley__pollable_wait_start, .cancel = sley__pollable_wait_cancel, \
    .destroy = sley__bound_op_destroy

#endif
