/* An object from which ops take items, oldest op first, when its descriptor turns readable. */
#ifndef SLEY_IO_HANDLE_POLLABLE_H
#define SLEY_IO_HANDLE_POLLABLE_H

#include "core/op/op.h"
#include "io/handle/binding.h"

typedef struct sley__pollable sley__pollable;

/* An op that waits for one item. It has a reference to its pollable. */
typedef struct sley__pollable_wait {
    sley_op op;
    sley__link link;
    sley__pollable *pollable;
} sley__pollable_wait;

typedef struct sley__pollable_class {
    sley__binding_class binding; /* SLEY__POLLABLE(noun) */
    /* Gives the op's result, or -EAGAIN. */
    int (*take)(sley__pollable *pollable, sley__pollable_wait *wait);
    /* The descriptor has turned readable, and takes follow. Optional. */
    void (*woken)(sley__pollable *pollable);
    bool drains; /* When `take` gives -EAGAIN, it has found the descriptor empty. */
} sley__pollable_class;

/* The first member of a struct from malloc. The last reference frees it. */
struct sley__pollable {
    sley__binding binding;
    int fd;
    sley__list waits;
    sley__request readable;
};

/* The first step of a close: fails the waits, and has the loop let go of the descriptor. */
void sley__pollable_stop(sley__pollable *pollable, sley_loop *loop);

void sley__pollable_close(sley__binding *binding, sley_loop *loop);
void sley__pollable_evict(sley__binding *binding, sley_loop *loop, bool exiting);
void sley__pollable_free(sley__binding *binding);

#define SLEY__POLLABLE(text)                   \
    .binding = {.noun = (text),                \
                .close = sley__pollable_close, \
                .evict = sley__pollable_evict, \
                .free = sley__pollable_free}

/* It takes `fd` over. */
void sley__pollable_init(sley__pollable *pollable, const sley__pollable_class *cls, int fd);

/* Allocates `size` bytes that begin with a wait. NULL if there is no memory. */
void *sley__pollable_wait_new(const sley__op_class *cls, size_t size, sley__pollable *pollable);

void sley__pollable_wait_end(sley__pollable_wait *wait, sley_loop *loop, ssize_t result);

ssize_t sley__pollable_wait_start(sley_op *op, sley_loop *loop);
void sley__pollable_wait_cancel(sley_op *op, sley_loop *loop);
void sley__pollable_wait_destroy(sley_op *op);

#define SLEY__POLLABLE_WAIT(text)                                                             \
    .name = (text), .start = sley__pollable_wait_start, .cancel = sley__pollable_wait_cancel, \
    .destroy = sley__pollable_wait_destroy

#endif
