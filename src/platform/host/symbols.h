/* Walks stacks, and names the code at an address. */
#ifndef SLEY_PLATFORM_HOST_SYMBOLS_H
#define SLEY_PLATFORM_HOST_SYMBOLS_H

#include "platform/host/context.h"

#include <stdint.h>

enum { SLEY__SYMBOL_SIZE = 160 };

/* Stores return addresses, innermost first, and gives their number. They are those of a stack that
 * was left in `context`, or with NULL the caller's. It omits frames that lie below `floor`, and
 * sley's own unless it is a static library on Linux. */
size_t sley__backtrace(const sley__context *context, const void *floor, uintptr_t frames[],
                       size_t most);

typedef struct sley__code_place {
    char function[SLEY__SYMBOL_SIZE]; /* Empty if the file has no name for it. */
    char module[41];                  /* The file's name without its folder, or "?". */
    size_t offset;                    /* From where that file is loaded. */
} sley__code_place;

void sley__locate_code(uintptr_t address, sley__code_place *place);

/* The function at `address`, static or not; or "program+0x1234" if the file has no name for it. */
const char *sley__function_name(uintptr_t address, char text[SLEY__SYMBOL_SIZE]);

/* "function (program+0x1234)" for the call before a return address, as addr2line takes it. */
const char *sley__frame_name(uintptr_t frame, char text[SLEY__SYMBOL_SIZE]);

#endif
