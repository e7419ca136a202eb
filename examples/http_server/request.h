/* Reads the heads of HTTP requests, with the http-parser library. */
#ifndef REQUEST_H
#define REQUEST_H

#include <sley/sley.h>

enum { MOST_HEAD_BYTES = 16 * 1024 };

struct request {
    /* The status that the request has earned by its form alone, or 0. */
    int refusal;
    bool head_only, keep_alive, version_1_0;
    /* Still percent-encoded, and without the query. Valid until the stream is next read. */
    const char *path;
    size_t path_size;
};

/* Whether the text is `word`, which is in lower case, in either case. strncasecmp() would follow
 * the locale, and in a Turkish one 'I' is not the capital of 'i'. */
static inline bool is_word(const char *text, size_t size, const char *word)
{
    for (size_t i = 0; i < size; i++) {
        int lower = text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i];
        if (!word[i] || lower != word[i])
            return false;
    }
    return !word[size];
}

/* Takes the next request's head, which must be whole by `deadline`. Returns 1; 0 if the client has
 * left or gone idle between requests; or a negative errno. */
ssize_t request_read(struct request *request, sley_stream *s, sley_ns deadline);

#endif
