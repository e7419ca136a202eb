/* Writes formatted text to a stream. */
#include "core/op/op.h"

#include <sley/combine.h>
#include <sley/stream.h>

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

sley_op *sley_printf(sley_stream *s, const char *format, ...)
{
    if (!format)
        return sley__op_ready(-EINVAL);
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0)
        return errno == ENOMEM ? NULL : sley__op_ready(-errno);
    return sley_finally(sley_write(s, text, (size_t)size), free, text);
}
