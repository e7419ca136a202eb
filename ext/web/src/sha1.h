/* SHA-1, which the WebSocket handshake needs. It is no protection against forgery. */
#ifndef SLEY_WEB_SHA1_H
#define SLEY_WEB_SHA1_H

#include <stddef.h>
#include <stdint.h>

enum { SHA1_SIZE = 20 };

void sley__web_sha1(uint8_t out[SHA1_SIZE], const void *data, size_t size);

#endif
