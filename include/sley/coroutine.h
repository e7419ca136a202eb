/* What a language needs to run its coroutines as ops, and to give ops typed values.
 *
 * sley.hpp is built on these calls. A program in C or C++ has no need to make them itself. */
#ifndef SLEY_COROUTINE_H
#define SLEY_COROUTINE_H

#include <sley/future.h>

SLEY_BEGIN_DECLS

/** The op of a coroutine, which lies in the coroutine's own frame. */
typedef struct sley_coroutine {
    uint64_t opaque[9];
    /** The coroutine stores its own result here as it ends. Until then an await may overwrite it.
     */
    ssize_t result;
} sley_coroutine;

/** How to run one kind of coroutine. */
typedef struct sley_coroutine_class {
    /** Runs it until an await has suspended it or it has ended, and tells whether it has ended. It
     * is a callback in the op's scope, where sley_cancelled() tells whether this op is cancelled.
     */
    bool (*resume)(sley_coroutine *co);
    /** Frees the frame, once the coroutine has ended or if it never starts. It is a callback, and
     * must not start ops. */
    void (*destroy)(sley_coroutine *co);
    /** For dumps and traces: stores the addresses of up to `most` functions that the coroutine is
     * in, innermost first, and gives their number. Optional. */
    size_t (*backtrace)(const sley_coroutine *co, uintptr_t functions[], size_t most);
} sley_coroutine_class;

/** Makes `co` an op, and allocates nothing. As the op starts it runs until it is first suspended.
 * Inside 32 nested callbacks and coroutines, it begins in the next tick instead.
 *
 * Yields:  the `result` that it ends with.
 * Cancel:  what it awaits is cancelled, and later awaits give -ECANCELED. It runs to its end.
 * Borrows: `co` and `cls` until `destroy` is called. */
SLEY_API SLEY_USE sley_op *sley_coroutine_op(sley_coroutine *co, const sley_coroutine_class *cls);

/** sley_start() of sley_coroutine_op(). A coroutine that ends at once so needs no future.
 *
 * Returns: whether it is gone already: it has ended, or there was no memory to begin it. */
SLEY_API bool sley_coroutine_start(sley_coroutine *co, const sley_coroutine_class *cls);

/** Right after a sley_coroutine_start() that gave false: makes a future for the coroutine, as
 * sley_spawn() would have. From now on its class is `cls`.
 *
 * Returns: the future; or NULL, with the coroutine cancelled, if there is no memory. */
SLEY_API SLEY_USE sley_future *sley_coroutine_future(sley_coroutine *co,
                                                     const sley_coroutine_class *cls);

/** sley_await() for the coroutine that is running. In a task it is sley_await() itself.
 *
 * Returns: false, with the op's result in `*result`; or true if `resume` must return, to be
 *          called again when the result is there.
 * Borrows: `result` until then. It must lie outside `*co`. */
SLEY_API bool sley_coroutine_await(sley_coroutine *co, sley_op *op, ssize_t *result);

/** As sley_coroutine_await() of sley_yield(), with no op to allocate. */
SLEY_API bool sley_coroutine_yield(sley_coroutine *co, ssize_t *result);

/** Tells whether sley_await() can wait here: in a task or on a plain thread, and not in a callback
 * or a coroutine. */
SLEY_API bool sley_can_await(void);

/** Allocates a frame, or another small object, from the calling thread's cache of ops.
 *
 * Returns: memory that is aligned as by malloc(); NULL if there is none.
 * Thread:  any. */
SLEY_API SLEY_USE void *sley_frame_alloc(size_t size);

/** Frees what sley_frame_alloc() gave for the same `size`.
 *
 * Thread:  any. */
SLEY_API void sley_frame_free(void *frame, size_t size);

/** Describes an op that ends as it starts.
 *
 * Yields:  `result`. */
SLEY_API SLEY_USE sley_op *sley_ready(ssize_t result);

/** Gives the result that stands in for `result`. It is a callback, and must not start ops. */
typedef ssize_t sley_translate_fn(ssize_t result, void *arg);

/** As sley_finally(), but `fn` gets the result of `op`, and replaces it. If `op` never starts, `fn`
 * gets -ECANCELED, or -ENOMEM if it is NULL or there is no memory.
 *
 * Yields:  what `fn` returns. */
SLEY_API SLEY_USE sley_op *sley_translate(sley_op *op, sley_translate_fn *fn, void *arg);

SLEY_END_DECLS

#endif
