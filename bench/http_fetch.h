/* What the programs of the http-fetch cases share. See README.md. */
#ifndef HTTP_FETCH_H
#define HTTP_FETCH_H

#include "bench.h"

static inline const char *fetch_url(void)
{
    static char url[64];
    snprintf(url, sizeof url, "http://127.0.0.1:%d/", server_port());
    return url;
}

static inline void check_fetched(long status, const char *body, size_t size)
{
    static const char expected[] = "Hello, World!";
    CHECK(status == 200 && size == strlen(expected) && memcmp(body, expected, size) == 0);
}

#endif
