/* Splits and decodes the parts of a URL. */
#ifndef SLEY_WEB_URL_H
#define SLEY_WEB_URL_H

#include "protocol.h"

/* Sets the request's path and query from its target. Gives 0, or the status that refuses it. */
int sley__web_split_target(sley_web_request *req);

/* As sley_web_query(), in the `size` bytes of `pairs`, such as "a=1&b=2". */
const char *sley__web_find_pair(sley_web_request *req, const char *pairs, size_t size,
                                const char *name);

#endif
