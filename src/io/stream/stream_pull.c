/* Reads large input straight to where it is wanted, in calls that do not block.
 *
 * An exact read gathers its bytes in the caller's memory. They are still the stream's: the buffer
 * has room reserved for them, which stays untouched unless the read fails and gives them back. */
#include "core/op/parent.h"
#include "io/stream/reader.h"

enum {
    THROTTLED_READS = 64,
    LEAST_PIECE = 4 * 1024,
    ROOMY_PIECE = 512 * 1024,
};

static size_t clamp(size_t value, size_t least, size_t most)
{
    return value < least ? least : value > most ? most : value;
}

bool sley__stream_makes_way(sley_stream *s, const sley_loop *loop)
{
    if (s->bulk && s->small_pieces != loop->small_pieces)
        s->throttled_reads = THROTTLED_READS;
    s->small_pieces = loop->small_pieces;
    return s->throttled_reads != 0;
}

static ssize_t read_piece(sley_stream *s, void *to, size_t room)
{
    ssize_t count = s->transport->read(s, to, room);
    s->backlog = count == (ssize_t)room || (count > 0 && !s->transport->await_input);
    if (s->throttled_reads != 0)
        s->throttled_reads--;
    if (count >= SLEY__BULK)
        s->bulk = SLEY__BULK_PATIENCE;
    else if (count > 0 && s->bulk != 0)
        s->bulk--;
    return count;
}

/* Rivals may share their memory, since only one of them will take effect. */
static bool gathers_in_place(sley_stream *s, const sley__reader *r)
{
    size_t shortfall = sley__reader_shortfall(s, r);
    return s->placed != 0 ||
           (r->kind == SLEY__READ_EXACT && shortfall >= SLEY__LARGE_PIECE &&
            !sley__op_in_race(&r->base.op) && sley__buffer_reserve(&s->input, shortfall));
}

static ssize_t pull_in_place(sley_stream *s, const sley__reader *r, ssize_t *result)
{
    size_t offset = s->input.size + s->placed;
    ssize_t count = read_piece(s, (char *)r->target + offset, r->size - offset);
    if (count == (ssize_t)(r->size - offset)) {
        memcpy(r->target, sley__buffer_data(&s->input), s->input.size);
        sley__buffer_clear(&s->input);
        s->searched = 0;
        s->placed = 0;
        *result = (ssize_t)r->size;
    } else if (count > 0) {
        s->placed += (size_t)count;
    }
    return count;
}

/* It grows with what has come, so a peer's promise of much reserves little. */
static size_t piece_size(const sley_stream *s, const sley__reader *r)
{
    if (!s->transport->await_input) /* A file is read ahead no further. */
        return SLEY__STREAM_MARK;
    size_t wanted = r->size - s->input.size;
    bool takes_all = r->kind == SLEY__READ_PEEK || r->kind == SLEY__READ_FILL;
    if (s->throttled_reads != 0)
        return clamp(wanted, takes_all ? SLEY__LARGE_PIECE : LEAST_PIECE, SLEY__STREAM_MARK);
    return clamp(wanted, SLEY__STREAM_MARK, clamp(8 * s->input.size, ROOMY_PIECE, SIZE_MAX));
}

static ssize_t pull_to_buffer(sley_stream *s, const sley__reader *r, ssize_t *result)
{
    sley__buffer *input = &s->input;
    size_t size = piece_size(s, r);
    size_t room = sley__buffer_room(input);
    if (room >= SLEY__STREAM_MARK && room < size)
        size = room;
    if (!sley__buffer_reserve(input, size))
        return -ENOMEM;
    ssize_t count = read_piece(s, sley__buffer_data(input) + input->size, size);
    if (s->backlog)
        s->bulk = SLEY__BULK_PATIENCE;
    input->size += count > 0 ? (size_t)count : 0;
    sley__buffer_pack(input);
    *result = sley__reader_take(s, r);
    return count;
}

ssize_t sley__reader_pull(sley_stream *s, const sley__reader *r, ssize_t *result)
{
    if (gathers_in_place(s, r))
        return pull_in_place(s, r, result);
    if (r->kind != SLEY__READ_SOME || r->size < SLEY__LARGE_PIECE)
        return pull_to_buffer(s, r, result);
    ssize_t count = read_piece(s, r->target, r->size);
    if (count > 0)
        *result = count;
    return count;
}

/* A stream that is closing has no use for them, and at exit the reader's memory may be gone. */
void sley__reader_give_back(sley_stream *s)
{
    const char *target = sley__first_reader(s)->target;
    if (sley__binding_is_open(&s->binding))
        sley__buffer_put(&s->input, target + s->input.size, s->placed);
    s->placed = 0;
    sley__buffer_pack(&s->input);
}
