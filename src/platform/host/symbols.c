/* Names the code at an address. */
#include "platform/host/symbols.h"

#include <stdio.h>
#include <string.h>

const char *sley__function_name(uintptr_t address, char text[SLEY__SYMBOL_SIZE])
{
    sley__code_place place;
    sley__locate_code(address, &place);
    if (*place.function)
        return memcpy(text, place.function, SLEY__SYMBOL_SIZE);
    (void)snprintf(text, SLEY__SYMBOL_SIZE, "%s+%#zx", place.module, place.offset);
    return text;
}

const char *sley__frame_name(uintptr_t frame, char text[SLEY__SYMBOL_SIZE])
{
    sley__code_place place;
    sley__locate_code(frame - 1, &place);
    (void)snprintf(text, SLEY__SYMBOL_SIZE, "%.95s (%s+%#zx)",
                   *place.function ? place.function : "?", place.module, place.offset);
    return text;
}
