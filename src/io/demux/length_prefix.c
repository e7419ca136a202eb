/* Reads the size of a frame from a length in its header. */
#include "base/compiler.h"

#include <sley/demux.h>
#include <sley/library.h>

#include <limits.h>

SLEY__COLD static ssize_t refuse(void)
{
    sley_log("sley_prefixed_frame_size needs a sley_length_prefix with a width of 1 to 8 bytes, "
             "and a header_size that is 0 or holds the length");
    return -EINVAL;
}

ssize_t sley_prefixed_frame_size(const void *data, size_t size, void *prefix)
{
    const sley_length_prefix *p = prefix;
    if (!p || p->width < 1 || p->width > sizeof(uint64_t) || p->offset > SSIZE_MAX - p->width)
        return refuse();
    size_t length_end = p->offset + p->width;
    size_t header = p->header_size != 0 ? p->header_size : length_end;
    if (header < length_end || header > SSIZE_MAX)
        return refuse();
    if (size < length_end)
        return 0;
    const unsigned char *field = (const unsigned char *)data + p->offset;
    uint64_t length = 0;
    for (size_t i = 0; i < p->width; i++)
        length = length << CHAR_BIT | field[p->little_endian ? p->width - 1 - i : i];
    size_t uncounted = p->counts_header ? 0 : header;
    if (length > SSIZE_MAX - uncounted)
        return -EMSGSIZE;
    return length + uncounted >= header ? (ssize_t)(length + uncounted) : -EBADMSG;
}
