/* Measures and joins the parts of a gathered send. */
#ifndef SLEY_PLATFORM_IO_PARTS_H
#define SLEY_PLATFORM_IO_PARTS_H

#include <sley/udp.h>

#include <string.h>

static inline size_t sley__parts_size(const struct iovec parts[], size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += parts[i].iov_len;
    return size;
}

/* Copies the first `size` bytes of the parts, which hold at least that many. */
static inline void sley__parts_gather(char *to, const struct iovec parts[], size_t size)
{
    for (size_t piece; size > 0; parts++, to += piece, size -= piece) {
        piece = parts->iov_len < size ? parts->iov_len : size;
        if (piece)
            memcpy(to, parts->iov_base, piece);
    }
}

#endif
