/* A demux cuts length-prefixed frames as a plain walk of the whole input does. */
#include "fuzz.h"

#include <limits.h>

__extension__ typedef unsigned __int128 wide;

struct framing {
    sley_length_prefix prefix; /* First, for sley_prefixed_frame_size(). */
    size_t max_size;
    input unread;
};

static ssize_t expected_size(const sley_length_prefix *p, input in)
{
    wide length_end = (wide)p->offset + p->width;
    wide header = p->header_size ? p->header_size : length_end;
    if (p->width == 0 || p->width > 8 || header < length_end || header > SSIZE_MAX)
        return -EINVAL;
    if (in.size < length_end)
        return 0;
    wide size = p->counts_header ? 0 : header;
    for (size_t i = 0; i < p->width; i++)
        size += (wide)(unsigned char)in.at[p->offset + i]
                << 8 * (p->little_endian ? i : p->width - 1 - i);
    if (size > SSIZE_MAX)
        return -EMSGSIZE;
    return size < header ? -EBADMSG : (ssize_t)size;
}

/* The next frame's size, or else what the stream ends with. */
static ssize_t expected_frame(const struct framing *f)
{
    ssize_t size = expected_size(&f->prefix, f->unread);
    if (size < 0 || f->unread.size == 0)
        return size;
    if ((size_t)size > f->max_size || (size == 0 && f->unread.size >= f->max_size))
        return -EMSGSIZE;
    return size == 0 || (size_t)size > f->unread.size ? -ENODATA : size;
}

static bool first_byte(const void *message, size_t size, uint64_t *seq, void *arg)
{
    (void)size, (void)arg;
    *seq = *(const unsigned char *)message;
    return *seq % 2;
}

static void check_frame(const void *message, size_t size, void *arg)
{
    struct framing *f = arg;
    require((ssize_t)size == expected_frame(f));
    require(memcmp(message, take_bytes(&f->unread, size).at, size) == 0);
}

static ssize_t read_frames(sley_stream *s, void *arg)
{
    struct framing *f = arg;
    sley_demux_options options = {.seq_of = first_byte,
                                  .frame_size = sley_prefixed_frame_size,
                                  .unmatched = check_frame,
                                  .max_size = f->max_size,
                                  .arg = f};
    sley_demux *d;
    require(sley_demux_stream(&d, s, &options) == 0);
    ssize_t end = sley_await(sley_demux_wait_closed(d));
    require(end <= 0 && end == expected_frame(f));
    sley_demux_destroy(d);
    return 0;
}

/* Small, or at an edge of the range. */
static size_t take_size(input *in)
{
    static const size_t bases[] = {0, 0, (size_t)SSIZE_MAX - 8, SIZE_MAX - 15};
    unsigned byte = take_byte(in);
    return bases[byte / 64] + byte % 16;
}

void fuzz_frames(input in)
{
    struct framing f = {0};
    f.prefix.offset = take_size(&in);
    f.prefix.width = take_size(&in);
    f.prefix.header_size = take_size(&in);
    unsigned flags = take_byte(&in);
    f.prefix.little_endian = flags & 1;
    f.prefix.counts_header = flags & 2;
    f.max_size = (size_t)1 << flags / 4 % 16;
    f.unread = in;
    ssize_t size = sley_prefixed_frame_size(in.at, in.size, &f.prefix);
    require(size == expected_size(&f.prefix, in) && lines_logged() == (size == -EINVAL));
    /* With a `max_size` that cannot hold the length, the error depends on what has arrived. */
    if (size != -EINVAL && f.max_size >= f.prefix.offset + f.prefix.width)
        feed(in, true, read_frames, &f);
}
