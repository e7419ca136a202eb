/* Counts what an HTTP/2 client sends, so that it cannot keep a server busy with nothing.
 *
 * nghttp2 has some such limits. But they differ between its versions, run on the system's clock
 * even in a simulation, and leave out the frames that it ignores. So the guard reads each frame's
 * header for itself, before nghttp2 does. */
#ifndef SLEY_WEB_HTTP2_GUARD_H
#define SLEY_WEB_HTTP2_GUARD_H

#include <sley/base.h>

enum { SLEY__H2_FRAME_HEADER = 9 };

/* A token bucket. */
typedef struct sley__h2_budget {
    int64_t left;
    sley_ns refilled;
} sley__h2_budget;

typedef struct sley__h2_guard {
    sley__h2_budget frames, resets;
    /* The frame that is arriving: as much of its header as has come, and then what is left of it.
     */
    uint8_t header[SLEY__H2_FRAME_HEADER];
    size_t header_size, payload_left;
    bool in_data;           /* That frame is DATA. */
    bool in_block;          /* CONTINUATION frames are due. */
    unsigned continuations; /* In the latest header block. */
    sley_ns head_began;     /* When the first byte of that frame, or of its header block, came. */
} sley__h2_guard;

void sley__h2_guard_init(sley__h2_guard *guard, uint32_t most_streams, sley_ns now);

/* Takes note of the connection's next input. False if that goes past a limit. */
bool sley__h2_guard_input(sley__h2_guard *guard, const uint8_t *data, size_t size, sley_ns now);

/* Whether the input ends within a header block, or within another frame than DATA. */
bool sley__h2_guard_in_head(const sley__h2_guard *guard);

/* Counts a stream that the client has cancelled or broken. False if that is one too many. */
static inline bool sley__h2_guard_reset(sley__h2_guard *guard) { return --guard->resets.left >= 0; }

/* Allows for the frames that go with one of a response's, which has `size` bytes: the request's
 * HEADERS, window updates, and the pings with which some clients measure the link. */
static inline void sley__h2_guard_output(sley__h2_guard *guard, size_t size)
{
    guard->frames.left += 4 + (int64_t)(size / 512);
}

#endif
