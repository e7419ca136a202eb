/* Finds the frames in an HTTP/2 client's input, and charges them to its budgets. */
#include "guard.h"

#include <nghttp2/nghttp2.h>
#include <string.h>

/* The limits on resets and on CONTINUATION frames are within those of nghttp2, where it has any. */
enum {
    FRAME_BURST = 1000,
    FRAMES_PER_S = 100,
    RESET_BURST = 500,
    RESETS_PER_S = 25,
    MOST_CONTINUATIONS = 7,
};

void sley__h2_guard_init(sley__h2_guard *guard, uint32_t most_streams, sley_ns now)
{
    /* The preface is skipped as if it were a payload. */
    *guard = (sley__h2_guard){.frames = {FRAME_BURST + (int64_t)most_streams, now},
                              .resets = {RESET_BURST, now},
                              .payload_left = NGHTTP2_CLIENT_MAGIC_LEN,
                              .head_began = now};
}

static void refill(sley__h2_budget *budget, int64_t burst, sley_ns period, sley_ns now)
{
    int64_t tokens = (now - budget->refilled) / period;
    budget->refilled += tokens * period;
    if (budget->left < burst)
        budget->left = tokens < burst - budget->left ? budget->left + tokens : burst;
}

static bool begin_frame(sley__h2_guard *guard, const uint8_t *header)
{
    uint8_t type = header[3], flags = header[4];
    guard->payload_left = (size_t)header[0] << 16 | (size_t)header[1] << 8 | header[2];
    guard->in_data = type == NGHTTP2_DATA;
    guard->continuations = type == NGHTTP2_CONTINUATION ? guard->continuations + 1 : 0;
    if (type == NGHTTP2_HEADERS || type == NGHTTP2_CONTINUATION)
        guard->in_block = !(flags & NGHTTP2_FLAG_END_HEADERS);
    if (guard->in_data && guard->payload_left > 0) {
        /* A long upload may come with pings, and has no response yet to pay for them. */
        guard->frames.left += (int64_t)(guard->payload_left / 4096);
        return true;
    }
    return --guard->frames.left >= 0 && guard->continuations <= MOST_CONTINUATIONS;
}

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

bool sley__h2_guard_input(sley__h2_guard *guard, const uint8_t *data, size_t size, sley_ns now)
{
    refill(&guard->frames, FRAME_BURST, SLEY_S(1) / FRAMES_PER_S, now);
    refill(&guard->resets, RESET_BURST, SLEY_S(1) / RESETS_PER_S, now);
    for (const uint8_t *end = data + size;;) {
        size_t skipped = least(guard->payload_left, (size_t)(end - data));
        guard->payload_left -= skipped;
        data += skipped;
        if (data == end)
            return true;

        if (guard->header_size == 0 && !guard->in_block)
            guard->head_began = now;
        size_t taken = least(sizeof guard->header - guard->header_size, (size_t)(end - data));
        memcpy(guard->header + guard->header_size, data, taken);
        data += taken;
        guard->header_size = (guard->header_size + taken) % sizeof guard->header;
        if (guard->header_size == 0 && !begin_frame(guard, guard->header))
            return false;
    }
}

bool sley__h2_guard_in_head(const sley__h2_guard *guard)
{
    return guard->in_block || guard->header_size > 0 ||
           (guard->payload_left > 0 && !guard->in_data);
}
