/* Writes formatted text to a stream. */
#include "core/op/op.h"
#include "platform/host/libc.h"

#include <sley/combine.h>
#include <sley/stream.h>

#include <stdarg.h>
#include <stdlib.h>

sley_op *sley_printf(sley_stream *s, const char *format, ...)
{
    if (!format)
        return sley__op_ready(-EINVAL);
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = sley__format_new(&text, format, arguments);
    va_end(arguments);
    if (size < 0)
        return size == -ENOMEM ? NULL : sley__op_ready(size);
    return sley_finally(sley_write(s, text, (size_t)size), free, text);
}
