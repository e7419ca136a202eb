/* The memory of one connection's streams and of its nghttp2 session.
 *
 * nghttp2 takes and frees several blocks for each request. With many streams at once that overflows
 * the C library's cache of free blocks, so each loop has a cache of its own. The blocks in use are
 * listed too: after a failed allocation, nghttp2 1.52 may free one twice as it deletes the session.
 */
#ifndef SLEY_WEB_HTTP2_MEMORY_H
#define SLEY_WEB_HTTP2_MEMORY_H

#include <nghttp2/nghttp2.h>
#include <stdbool.h>

enum { SLEY__H2_LARGEST_CACHED = 1024 };

typedef struct sley__h2_memory {
    struct sley__h2_cache *cache;
    struct sley__h2_block *used;
    bool has_failed;
} sley__h2_memory;

/* Binds zeroed `memory` to the calling thread's loop, and fills in `calls` for nghttp2. False if
 * there is no memory. */
bool sley__h2_memory_open(sley__h2_memory *memory, nghttp2_mem *calls);

/* Frees every block that is still in use. */
void sley__h2_memory_close(sley__h2_memory *memory);

/* As malloc() and free(). */
void *sley__h2_memory_take(size_t size, void *memory);
void sley__h2_memory_give_back(void *bytes, void *memory);

#endif
