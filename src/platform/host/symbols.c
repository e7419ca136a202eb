/* Names the code at an address. */
#include "platform/host/symbols.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *__cxa_demangle(const char *name, char *buffer, size_t *size, int *status)
    __attribute__((weak));

/* Drops what the compiler appends to its copies of a function, such as ".constprop.0". */
void sley__code_place_set_function(sley__code_place *place, const char *symbol)
{
    char *plain = NULL;
    if (__cxa_demangle && strncmp(symbol, "_Z", 2) == 0)
        plain = __cxa_demangle(symbol, NULL, NULL, NULL);
    size_t length = plain ? strlen(plain) : strcspn(symbol, ".");
    (void)snprintf(place->function, sizeof place->function, "%.*s", (int)length,
                   plain ? plain : symbol);
    free(plain);
}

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
