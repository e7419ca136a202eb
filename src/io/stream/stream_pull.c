/* Pulls input: calls the transport's `read`, which does not block, and chooses where it reads to.
 *
 * A large exact read gathers its bytes in the caller's memory. They are still the stream's: the
 * buffer has room reserved for them, which stays untouched unless the read fails and gives them
 * back. */
#include "core/op/parent.h"
#include "io/stream/reader.h"

enum {
    LEAST_PIECE = 4 * 1024,
    FIRST_LARGEST_PIECE = 512 * 1024,
};

static size_t clamp(size_t value, size_t least, size_t most)
{
    return value < least ? least : value > most ? most : value;
}

/* Moves the input state on. Gives a count, SLEY__PENDING for no bytes, or a shortage, which fails
 * only the op that waits. */
SLEY__INLINE ssize_t read_transport(sley_stream *s, sley_loop *loop, void *to, size_t room)
{
    ssize_t count = s->transport->read(s, to, room);
    sley__throttle_count_read(&s->throttle);
    if (count > 0) {
        bool more = (size_t)count == room || sley__stream_is_file(s);
        s->input_state = more ? SLEY__INPUT_READY : SLEY__INPUT_IDLE;
        return count;
    }
    if (count == -EMFILE || count == -ENOMEM || count == -ETOOMANYREFS)
        return count;
    if (count == -EAGAIN)
        s->input_state = SLEY__INPUT_DRAINED;
    else
        sley__input_end(s, loop, (int)count);
    return SLEY__PENDING;
}

/* The same, for input that is expected to be bulk. Notes whether it still is. */
static ssize_t read_bulk(sley_stream *s, sley_loop *loop, void *to, size_t room)
{
    ssize_t count = read_transport(s, loop, to, room);
    if (count >= SLEY__BULK)
        s->bulk = SLEY__BULK_STREAK;
    else if (count > 0 && s->bulk != 0)
        s->bulk--;
    return count;
}

/* ---- To the loop's scratch memory: small input, and all input for layers ---- */

static ssize_t pull_to_scratch(sley_stream *s, sley_loop *loop, const sley__reader *r)
{
    char *piece = loop->backend->scratch;
    ssize_t count = read_transport(s, loop, piece, SLEY__SCRATCH_SIZE);
    return count < 0 ? count : sley__reader_take_piece(s, loop, r, piece, (size_t)count);
}

/* ---- To the stream's buffer ---- */

/* The size grows with what has come, so a peer that only promises much has little reserved. */
static size_t piece_size(const sley_stream *s, const sley__reader *r)
{
    if (sley__stream_is_file(s)) /* A file is read ahead no further. */
        return SLEY__HIGH_WATER_MARK;
    size_t wanted = r->size - s->input.size;
    bool takes_all = r->kind == SLEY__READ_PEEK || r->kind == SLEY__READ_FILL;
    if (sley__throttle_is_on(&s->throttle))
        return clamp(wanted, takes_all ? SLEY__LARGE_PIECE : LEAST_PIECE,
                     clamp(s->input.size, SLEY__HIGH_WATER_MARK, SIZE_MAX));
    return clamp(wanted, SLEY__HIGH_WATER_MARK,
                 clamp(8 * s->input.size, FIRST_LARGEST_PIECE, SIZE_MAX));
}

static ssize_t pull_to_buffer(sley_stream *s, sley_loop *loop, const sley__reader *r)
{
    sley__buffer *input = &s->input;
    size_t size = piece_size(s, r);
    size_t room = sley__buffer_room(input);
    bool fits_rest = input->size >= SLEY__HIGH_WATER_MARK && input->size < r->size &&
                     room >= r->size - input->size;
    if (room < size && (room >= SLEY__HIGH_WATER_MARK || fits_rest))
        size = room;
    if (!sley__buffer_reserve(input, size))
        return -ENOMEM;
    ssize_t count = read_bulk(s, loop, sley__buffer_data(input) + input->size, size);
    if (count == (ssize_t)size) /* A throttled piece is small, though the input is bulk. */
        s->bulk = SLEY__BULK_STREAK;
    input->size += count > 0 ? (size_t)count : 0;
    sley__buffer_pack(input);
    return count < 0 ? count : sley__reader_take(s, r);
}

/* ---- To an exact read's own memory ---- */

/* Reserving room, and giving it up again, each copy all that is buffered. A read that is retried
 * after each timeout, or that keeps waiting for a disk, would do that over and over, so it goes
 * through the buffer. So does a read in a race, whose rivals may share its memory. */
static bool starts_in_place(sley_stream *s, const sley__reader *r)
{
    size_t shortfall = sley__reader_shortfall(s, r);
    if (r->kind != SLEY__READ_EXACT || shortfall < SLEY__LARGE_PIECE || shortfall > UINT32_MAX)
        return false;
    bool resumed = (s->read_interrupted && s->input.size != 0) ||
                   (sley__stream_is_file(s) && s->input.size >= SLEY__HIGH_WATER_MARK);
    return !resumed && !sley__op_in_race(&r->base.op) && sley__buffer_reserve(&s->input, shortfall);
}

static ssize_t pull_in_place(sley_stream *s, sley_loop *loop, const sley__reader *r)
{
    size_t offset = s->input.size + s->placed;
    ssize_t count = read_bulk(s, loop, (char *)r->target + offset, r->size - offset);
    if (count == (ssize_t)(r->size - offset)) {
        memcpy(r->target, sley__buffer_data(&s->input), s->input.size);
        sley__buffer_clear(&s->input);
        s->searched = 0;
        s->placed = 0;
        return (ssize_t)r->size;
    }
    if (count > 0)
        s->placed += (uint32_t)count;
    else if (count != SLEY__PENDING || s->placed == 0)
        sley__reader_give_back(s, r);
    return count > 0 ? SLEY__PENDING : count;
}

/* A stream that is leaving its loop has no use for the bytes, and at exit they may be gone. */
void sley__reader_give_back(sley_stream *s, const sley__reader *r)
{
    if (sley__binding_is_open(&s->binding))
        sley__buffer_put(&s->input, (const char *)r->target + s->input.size, s->placed);
    s->placed = 0;
    sley__buffer_pack(&s->input);
}

/* ---- Choosing among them ---- */

static ssize_t pull(sley_stream *s, sley_loop *loop, const sley__reader *r)
{
    if (!r || s->layers)
        return pull_to_scratch(s, loop, r);
    bool prefers_buffer = s->bulk || sley__stream_is_file(s);
    if (r->size < SLEY__LARGE_PIECE)
        return prefers_buffer ? pull_to_buffer(s, loop, r) : pull_to_scratch(s, loop, r);
    if (s->placed != 0 || starts_in_place(s, r))
        return pull_in_place(s, loop, r);
    if (r->kind == SLEY__READ_SOME)
        return read_bulk(s, loop, r->target, r->size);
    if (prefers_buffer || sley__reader_shortfall(s, r) >= SLEY__LARGE_PIECE)
        return pull_to_buffer(s, loop, r);
    return pull_to_scratch(s, loop, r);
}

ssize_t sley__reader_pull(sley_stream *s, sley_loop *loop, const sley__reader *r)
{
    ssize_t result = pull(s, loop, r);
    if (result >= 0)
        s->read_interrupted = false;
    return result;
}
