/* Splits and decodes the parts of a URL. */
#ifndef SLEY_WEB_URL_H
#define SLEY_WEB_URL_H

#include "protocol.h"

/* Sets the request's path and query from its target. Gives 0, or the status that refuses it. */
int sley__web_split_target(sley_web_request *req);

/* Makes a string of the text up to `end`, with its percent escapes decoded, and gives its size. It
 * may hold zero bytes. `out` needs room for the text and one more byte, and may be `at`. */
size_t sley__web_decode(char *out, const char *at, const char *end, bool plus_is_space);

#endif
