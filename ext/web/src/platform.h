/* What the web library asks of the system, apart from files: those are folder.h's. */
#ifndef SLEY_WEB_PLATFORM_H
#define SLEY_WEB_PLATFORM_H

#include <stddef.h>
#include <stdint.h>

/* Fills up to 256 bytes, and gives 0 or a negative errno. ISO C has no unpredictable ones. */
int sley__web_system_random(uint8_t *out, size_t size);

#endif
