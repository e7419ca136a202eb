/* Layers: transformations of a stream's bytes, such as TLS or compression.
 *
 * A layer is pushed onto a stream and becomes part of it. The handle stays the same, and so do its
 * descriptor, its addresses and the rules of every op. The layer only turns bytes into bytes: sley
 * does the waiting, buffering and cancelling. */
#ifndef SLEY_LAYER_H
#define SLEY_LAYER_H

#include <sley/stream.h>

SLEY_BEGIN_DECLS

/** A layer's place in its stream: the same in every call of a hook, and for use in hooks only. */
typedef struct sley_layer sley_layer;

/** The most that one call of `encode` is given. It is the size of a TLS record. */
enum { SLEY_LAYER_PIECE = 16 * 1024 };

/**
 * Hooks run on the stream's thread, one at a time. They must not block, and of sley they may call
 * only sley_layer_*() and the log. Any may be NULL, and any but `destroy` may emit.
 *
 * A hook that needs more input gives -EAGAIN. If none can come, the stream was cut off and fails
 * with -ECONNRESET. Any other negative errno breaks the stream: reads deliver what was decoded and
 * then that error, writes yield it, no hook but `destroy` runs again, and what was emitted is still
 * sent.
 *
 * exit() sends what has been encoded, and writes no closing message. It calls no hook once it has
 * begun to run the exit handlers that were registered before the class's first push, since those
 * may tear the layer's library down.
 */
typedef struct sley_layer_class {
    /** Called while an op waits, until it gives 0. No `decode` or `encode` comes before that. */
    int (*handshake)(sley_layer *layer, void *state);
    /** Decodes input into `out`, and gives a count from 1 to `cap`, or 0 at a clean end. It is
     * called only while a read waits. If it is NULL, reads yield -ENOTSUP. */
    ssize_t (*decode)(sley_layer *layer, void *state, void *out, size_t cap);
    /** Emits all that the peer needs to decode these bytes, and gives 0. The small writes of one
     * tick are joined first. If it is NULL, writes yield -ENOTSUP.
     *
     * If it needs input first, it keeps the bytes and gives -EAGAIN. Ops then wait for `handshake`
     * again, which emits them. Meanwhile it is given only the rest of a write that had begun. */
    int (*encode)(sley_layer *layer, void *state, const void *data, size_t size);
    /** Emits the closing message, and gives 0. Called once, by sley_stream_shutdown() or
     * sley_stream_close(), unless the stream is broken or a handshake is unfinished. */
    int (*finish)(sley_layer *layer, void *state);
    /** Frees `state`, when the stream is closed. */
    void (*destroy)(void *state);
    uint64_t reserved[4];
} sley_layer_class;

/**
 * Puts a layer on top of the stream and of its earlier layers. Unread input and later writes pass
 * through it, and earlier writes do not, so a protocol can switch to TLS midway. No hook runs yet.
 *
 * Returns: 0. Otherwise a negative errno, with `state` still the caller's: -EBUSY if ops wait on
 *          the stream, or a demux or a copy has it; -E2BIG, logged, if it has 16 layers.
 * Thread:  the stream's, or any while it is unbound.
 * Borrows: `cls` until the stream is closed.
 */
SLEY_API int sley_stream_push_layer(sley_stream *s, const sley_layer_class *cls, void *state);

/**
 * Returns: the state of the topmost layer of that class, or NULL if there is none.
 * Thread:  the stream's, or any while it is unbound.
 */
SLEY_API void *sley_stream_layer(const sley_stream *s, const sley_layer_class *cls);

/**
 * Completes the handshakes of the stream's layers, and flushes. Reads and writes complete them too,
 * so this is for setting a time limit, or for learning the outcome first.
 *
 * Yields:  0, or the error that broke the stream.
 * Cancel:  yields -ECANCELED; a later op goes on from where it stopped.
 * Thread:  the stream's.
 */
SLEY_API SLEY_USE sley_op *sley_handshake(sley_stream *s);

/* ---- For hooks ---- */

/**
 * Points `*data` at the input that the layer has not consumed, until the hook returns. A layer may
 * leave up to 16 MiB there while it waits for more; past that the stream fails with -EMSGSIZE.
 *
 * Returns: its size, which may be 0.
 */
SLEY_API size_t sley_layer_peek(const sley_layer *layer, const void **data);

/** Takes the first `n` bytes of that input, or all if there are fewer. What sley_layer_peek() gave
 * stays in place until the hook returns. */
SLEY_API void sley_layer_consume(sley_layer *layer, size_t n);

/** Returns: whether the stream below has ended cleanly, so that no more input will be added. */
SLEY_API bool sley_layer_ended(const sley_layer *layer);

/**
 * Copies bytes to the stream below. It never waits and never takes only some. Once the sending side
 * has ended or failed, it drops them.
 *
 * Returns: 0. Otherwise a negative errno, and the stream is broken: -ENOMEM, the error of a layer
 *          below, or -ENOBUFS if the peer leaves 1 MiB of answers to its own input unread.
 */
SLEY_API int sley_layer_emit(sley_layer *layer, const void *data, size_t size);

SLEY_END_DECLS

#endif
