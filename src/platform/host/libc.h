/* What sley needs of the C library, and not every C library has. */
#ifndef SLEY_PLATFORM_HOST_LIBC_H
#define SLEY_PLATFORM_HOST_LIBC_H

#include <stdarg.h>
#include <stddef.h>

/* `size` need not be a multiple of `alignment`. free() does not take this memory. */
void *sley__aligned_alloc(size_t alignment, size_t size);
void sley__aligned_free(void *memory);

/* The first place in `data` that holds `part`, which is not empty; or NULL. */
const char *sley__find_bytes(const char *data, size_t size, const char *part, size_t part_size);

/* Formats into memory for free(). Gives the text's length, or a negative errno. */
int sley__format_new(char **out, const char *format, va_list arguments);

/* The lasting text of an errno value, or NULL if there is no such value. */
const char *sley__error_text(size_t error);

#endif
