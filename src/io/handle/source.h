/* An object from which ops take items, oldest op first, when its descriptor turns readable. */
#ifndef SLEY_IO_HANDLE_SOURCE_H
#define SLEY_IO_HANDLE_SOURCE_H

#include "core/op/op.h"
#include "io/handle/binding.h"

typedef struct sley__source sley__source;

/* An op that waits for one item. It has a reference to its source. */
typedef struct sley__source_wait {
    sley_op op;
    sley__link link;
    sley__source *source;
} sley__source_wait;

typedef struct sley__source_class {
    sley__binding_class binding; /* SLEY__SOURCE(noun) */
    /* Gives the op's result, or -EAGAIN. */
    int (*take)(sley__source *source, sley__source_wait *wait);
    /* The descriptor has turned readable, and takes follow. Optional. */
    void (*woken)(sley__source *source);
    bool drains; /* When `take` gives -EAGAIN, it has found the descriptor empty. */
} sley__source_class;

/* The first member of a struct from malloc. The last reference frees it. */
struct sley__source {
    sley__binding binding;
    int fd;
    sley__list waits;
    sley__request readable;
};

/* The first step of a close: fails the waits, and has the loop let go of the descriptor. */
void sley__source_stop(sley__source *source, sley_loop *loop);

void sley__source_close(sley__binding *binding, sley_loop *loop);
void sley__source_evict(sley__binding *binding, sley_loop *loop, bool exiting);
void sley__source_free(sley__binding *binding);

#define SLEY__SOURCE(text)                   \
    .binding = {.noun = (text),              \
                .close = sley__source_close, \
                .evict = sley__source_evict, \
                .free = sley__source_free}

/* It takes `fd` over. */
void sley__source_init(sley__source *source, const sley__source_class *cls, int fd);

/* Allocates `size` bytes that begin with a wait. NULL if there is no memory. */
void *sley__source_wait_new(const sley__op_class *cls, size_t size, sley__source *source);

void sley__source_wait_end(sley__source_wait *wait, sley_loop *loop, ssize_t result);

ssize_t sley__source_wait_start(sley_op *op, sley_loop *loop);
void sley__source_wait_cancel(sley_op *op, sley_loop *loop);
void sley__source_wait_destroy(sley_op *op);

#define SLEY__SOURCE_WAIT(text)                                                           \
    .name = (text), .start = sley__source_wait_start, .cancel = sley__source_wait_cancel, \
    .destroy = sley__source_wait_destroy

#endif
