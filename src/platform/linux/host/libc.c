/* What sley needs of the C library beyond ISO C. */
#include "platform/host/libc.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *sley__aligned_alloc(size_t alignment, size_t size)
{
    return aligned_alloc(alignment, (size + alignment - 1) & ~(alignment - 1));
}

void sley__aligned_free(void *memory) { free(memory); }

const char *sley__find_bytes(const char *data, size_t size, const char *part, size_t part_size)
{
    return memmem(data, size, part, part_size);
}

int sley__format_new(char **out, const char *format, va_list arguments)
{
    int size = vasprintf(out, format, arguments);
    return size < 0 ? -errno : size;
}

/* For a number that it does not know, strerror() reuses a buffer. */
const char *sley__error_text(size_t error)
{
    return error <= EHWPOISON ? strerror((int)error) : NULL;
}
