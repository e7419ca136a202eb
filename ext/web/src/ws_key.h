/* The key in a WebSocket handshake, and the answer which shows that the server has read it. */
#ifndef SLEY_WEB_WS_KEY_H
#define SLEY_WEB_WS_KEY_H

#include <stdbool.h>
#include <stddef.h>

/* The lengths of the two as text. */
enum { WS_KEY_LENGTH = 24, WS_ACCEPT_LENGTH = 28 };

/* Writes 4 characters for each 3 bytes or part of them, and a zero byte. */
void sley__ws_base64(char *out, const void *data, size_t size);

/* Gives 0 or a negative errno. */
int sley__ws_key_make(char out[WS_KEY_LENGTH + 1]);

bool sley__ws_key_is_valid(const char *key);

/* `key` is valid. */
void sley__ws_key_accept(char out[WS_ACCEPT_LENGTH + 1], const char *key);

#endif
