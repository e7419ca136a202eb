/* Numbered frames for tests. */
#include "frames.h"

#include <arpa/inet.h>
#include <string.h>

static bool seq_of(const void *message, size_t size, uint64_t *seq, void *arg)
{
    (void)arg;
    uint32_t header[2];
    if (!check(size >= sizeof header))
        return false;
    memcpy(header, message, sizeof header);
    *seq = ntohl(header[1]);
    return true;
}

sley_demux_options frame_options(void)
{
    static sley_length_prefix prefix = {
        .width = 4, .header_size = FRAME_HEADER, .counts_header = true};
    return (sley_demux_options){
        .seq_of = seq_of, .frame_size = sley_prefixed_frame_size, .arg = &prefix};
}

void frame_header(char out[FRAME_HEADER], uint32_t seq, size_t size)
{
    memcpy(out, (uint32_t[]){htonl((uint32_t)size), htonl(seq)}, FRAME_HEADER);
}

size_t frame_make(char *out, uint32_t seq, size_t size)
{
    frame_header(out, seq, size);
    memcpy(out + FRAME_HEADER, pattern_at(seq), size - FRAME_HEADER);
    return size;
}

bool frame_is(const char *frame, uint32_t seq, size_t size)
{
    char header[FRAME_HEADER];
    frame_header(header, seq, size);
    return memcmp(frame, header, sizeof header) == 0 &&
           pattern_matches(frame + FRAME_HEADER, size - FRAME_HEADER, seq);
}

void frame_send(sley_stream *s, uint32_t seq, size_t size)
{
    char header[FRAME_HEADER];
    frame_header(header, seq, size);
    struct iovec parts[] = {{header, sizeof header},
                            {(void *)pattern_at(seq), size - FRAME_HEADER}};
    check_equal(sley_await(sley_writev(s, parts, 2)), size);
}
