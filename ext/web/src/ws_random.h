/* Draws the unpredictable bytes of a WebSocket client's key and masks. */
#ifndef SLEY_WEB_WS_RANDOM_H
#define SLEY_WEB_WS_RANDOM_H

#include <stddef.h>
#include <stdint.h>

/* Fills up to 256 bytes, and gives 0 or a negative errno. In a simulation the seed decides them. */
int sley__ws_random(uint8_t *out, size_t size);

#endif
