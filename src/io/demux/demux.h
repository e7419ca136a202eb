/* What a source of messages, such as a UDP socket, needs in order to feed a demux. */
#ifndef SLEY_IO_DEMUX_DEMUX_H
#define SLEY_IO_DEMUX_DEMUX_H

#include "io/handle/binding.h"

#include <sley/demux.h>

/* Part of the source's own object. All but `binding` belongs to its loop's thread. */
typedef struct sley__demux_source {
    sley__binding *binding;
    /* Makes sure that the source is receiving: 0 or a negative errno. It ends no op. */
    int (*listen)(struct sley__demux_source *source, sley_loop *loop);
    /* Its demux has gone. `loop` is NULL if the source is unbound. Optional. */
    void (*release)(struct sley__demux_source *source, sley_loop *loop);
    bool ended_cleanly; /* Waits fail, but one for the close yields 0. */
    sley_demux *demux;  /* NULL if it has none. */
    uint64_t serial;    /* Tells a demux from the source's earlier ones. */
} sley__demux_source;

/* On the source's thread. Returns as sley_demux_udp() does. */
int sley__demux_create(sley_demux **out, sley__demux_source *source,
                       const sley_demux_options *options);

/* Ends the oldest wait for the message's number, and tells whether there was one. */
bool sley__demux_match(sley_demux *demux, sley_loop *loop, const void *message, size_t size);

/* From a job: calls the user's hook, which may destroy the demux and close the source. */
void sley__demux_unmatched(sley_demux *demux, sley_loop *loop, const void *message, size_t size);

/* Ends every wait of the source's demux, if it has one, with `error`. */
void sley__demux_fail(sley__demux_source *source, sley_loop *loop, int error);

/* Copies as much of a message as fits. Gives its size, or -EMSGSIZE if that was not all. */
static inline ssize_t sley__copy_message(void *buf, size_t cap, const void *message, size_t size)
{
    if (cap > 0)
        __builtin_memcpy(buf, message, size < cap ? size : cap);
    return size <= cap ? (ssize_t)size : -EMSGSIZE;
}

#endif
