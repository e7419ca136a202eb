/* Undoes the compression of a response's body. libcurl could, but it takes a compressed stream that
 * is cut off for a whole one, and cannot pause within what one read expands to. */
#include "transfer.h"

#include "../../text.h"

#include <stdlib.h>

#define ZLIB_CONST
#include <zlib.h>

typedef struct sley__http_decoder {
    z_stream stream;
    bool complete; /* All that it has been given makes whole streams. */
    char output[SLEY__HTTP_WINDOW];
} decoder;

static sley__http_coding add_one_coding(sley__http_coding so_far, const char *name)
{
    if (sley__text_equal_nocase(name, "identity") || sley__text_equal_nocase(name, "none"))
        return so_far;
    if (so_far != SLEY__HTTP_IDENTITY)
        return SLEY__HTTP_UNKNOWN_CODING;
    if (sley__text_equal_nocase(name, "gzip") || sley__text_equal_nocase(name, "x-gzip"))
        return SLEY__HTTP_GZIP;
    return sley__text_equal_nocase(name, "deflate") ? SLEY__HTTP_DEFLATE
                                                    : SLEY__HTTP_UNKNOWN_CODING;
}

sley__http_coding sley__http_add_coding(sley__http_coding so_far, const char *names)
{
    static const char separators[] = ", \t";
    while (*(names += strspn(names, separators))) {
        char name[16]; /* One that is cut short is unknown anyway. */
        size_t length = strcspn(names, separators);
        (void)snprintf(name, sizeof name, "%.*s", (int)length, names);
        so_far = add_one_coding(so_far, name);
        names += length;
    }
    return so_far;
}

static int fail_for_memory(sley__http_transfer *t)
{
    return sley__http_fail(t, -ENOMEM, "there is no memory to decompress the body");
}

static int open_decoder(sley__http_transfer *t, char first_byte)
{
    enum { GZIP_OR_ZLIB = 32 + MAX_WBITS, RAW = -MAX_WBITS };
    if (t->coding == SLEY__HTTP_UNKNOWN_CODING)
        return sley__http_fail(t, -EPROTO, "the body's Content-Encoding is not gzip or deflate");
    /* Some servers send deflate without the zlib header, whose first byte names the method. */
    bool raw = t->coding == SLEY__HTTP_DEFLATE && (first_byte & 0x0f) != Z_DEFLATED;
    decoder *d = malloc(sizeof *d);
    if (d) {
        d->stream = (z_stream){0};
        d->complete = false;
    }
    if (!d || inflateInit2(&d->stream, raw ? RAW : GZIP_OR_ZLIB) != Z_OK) {
        free(d);
        return fail_for_memory(t);
    }
    t->decoder = d;
    return 0;
}

/* Gives the size of the next part, which may be 0, or the transfer's error. */
static ssize_t inflate_part(sley__http_transfer *t)
{
    decoder *d = t->decoder;
    if (d->complete && t->coding == SLEY__HTTP_DEFLATE) {
        d->stream.avail_in = 0; /* A raw stream may be followed by zlib's checksum. */
        return 0;
    }
    if (d->complete)
        (void)inflateReset(&d->stream); /* A gzip body is any number of members. */
    d->stream.next_out = (Bytef *)d->output;
    d->stream.avail_out = sizeof d->output;
    int status = inflate(&d->stream, Z_NO_FLUSH);
    d->complete = status == Z_STREAM_END;
    if (status == Z_MEM_ERROR)
        return fail_for_memory(t);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
        return sley__http_fail(t, -EPROTO, "the body cannot be decompressed: %s",
                               d->stream.msg ? d->stream.msg : zError(status));
    return (ssize_t)(sizeof d->output - d->stream.avail_out);
}

int sley__http_decode(sley__http_transfer *t, const char *data, size_t size,
                      sley__http_part_fn *take)
{
    if (t->coding == SLEY__HTTP_IDENTITY)
        return take(t, data, size);
    if (!t->decoder && open_decoder(t, data[0]) < 0)
        return t->error;
    decoder *d = t->decoder;
    d->stream.next_in = (const Bytef *)data;
    d->stream.avail_in = (uInt)size; /* libcurl holds no more than 64 MB. */
    ssize_t part;
    do {
        part = inflate_part(t);
        if (part < 0 || (part > 0 && take(t, d->output, (size_t)part) < 0))
            return t->error;
    } while (d->stream.avail_in > 0 || (part == sizeof d->output && !d->complete));
    return 0;
}

int sley__http_end_decoding(sley__http_transfer *t)
{
    bool cut_off =
        t->decoder ? !t->decoder->complete : t->coding != SLEY__HTTP_IDENTITY && t->ends_at_close;
    return cut_off ? sley__http_fail(t, -ENODATA, "the compressed body is cut off") : 0;
}

void sley__http_free_decoder(sley__http_transfer *t)
{
    if (t->decoder)
        (void)inflateEnd(&t->decoder->stream);
    free(t->decoder);
}
