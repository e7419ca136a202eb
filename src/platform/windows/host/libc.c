/* What sley needs of the C library beyond ISO C, or beyond what the UCRT has of that. */
#include "platform/host/libc.h"

#include <sley/platform.h>

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *sley__aligned_alloc(size_t alignment, size_t size)
{
    return _aligned_malloc(size, alignment);
}

void sley__aligned_free(void *memory) { _aligned_free(memory); }

const char *sley__find_bytes(const char *data, size_t size, const char *part, size_t part_size)
{
    for (const char *end = data + size; (size_t)(end - data) >= part_size; data++) {
        data = memchr(data, *part, (size_t)(end - data) - part_size + 1);
        if (!data || memcmp(data, part, part_size) == 0)
            return data;
    }
    return NULL;
}

int sley__format_new(char **out, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int size = vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (size < 0)
        return errno == EILSEQ ? -EILSEQ : -EOVERFLOW;
    *out = malloc((size_t)size + 1);
    return *out ? vsnprintf(*out, (size_t)size + 1, format, arguments) : -ENOMEM;
}
