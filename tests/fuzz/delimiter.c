/* Reads up to a delimiter give what a search of the whole input gives, however it arrives. */
#include "fuzz.h"

struct reading {
    size_t cap;
    input delimiter, unread;
};

static ssize_t expected(const struct reading *r)
{
    size_t within = r->unread.size < r->cap ? r->unread.size : r->cap;
    for (size_t end = r->delimiter.size; end <= within; end++)
        if (!memcmp(r->unread.at + end - r->delimiter.size, r->delimiter.at, r->delimiter.size))
            return (ssize_t)end;
    if (within == r->cap)
        return -EMSGSIZE;
    return within ? -ENODATA : 0;
}

static ssize_t read_lines(sley_stream *s, void *arg)
{
    struct reading *r = arg;
    char *line = malloc(r->cap);
    require(line);
    for (;;) {
        ssize_t n =
            sley_await(sley_read_until(s, line, r->cap, r->delimiter.at, r->delimiter.size));
        require(n == expected(r));
        if (n == 0)
            break;
        if (n < 0) { /* It took nothing, so some of that can be skipped. */
            size_t skip = (n == -EMSGSIZE ? r->cap : r->unread.size) / 2 + 1;
            n = sley_await(sley_read_exact(s, line, skip));
            require(n == (ssize_t)skip);
        }
        require(memcmp(line, take_bytes(&r->unread, (size_t)n).at, (size_t)n) == 0);
    }
    free(line);
    return 0;
}

void fuzz_delimiter(input in)
{
    size_t root = take_byte(&in) % 64;
    struct reading r = {.cap = root * root + 1};
    r.delimiter = take_bytes(&in, take_byte(&in) % 40 + 1);
    r.unread = in;
    if (r.delimiter.size > 0)
        feed(in, true, read_lines, &r);
}
