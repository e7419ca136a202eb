/* Converts text between UTF-8 and the UTF-16 of Windows' wide calls. */
#ifndef SLEY_PLATFORM_WINDOWS_HOST_TEXT_H
#define SLEY_PLATFORM_WINDOWS_HOST_TEXT_H

#include <stddef.h>

/* Each stores a string for free() in `*out`, and gives its length. A failure leaves `*out` alone,
 * and is -ENOMEM, or -EILSEQ for text that is not valid. */
int sley__widen(wchar_t **out, const char *text);
int sley__narrow(char **out, const wchar_t *text, size_t length);

/* The same into `room` bytes, of which the zero takes one. With too few it gives -ENAMETOOLONG. */
int sley__narrow_into(char *out, size_t room, const wchar_t *text, size_t length);

#endif
