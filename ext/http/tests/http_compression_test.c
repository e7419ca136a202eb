/* The HTTP client's decompression, against a scripted server. */
#include "script.h"

#include <stdio.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

enum format { GZIP = 16 + MAX_WBITS, ZLIB = MAX_WBITS, RAW = -MAX_WBITS };

static struct {
    Bytef data[KIB(512)];
    size_t size;
} packed;

/* Adds a stream of `count` copies of the data to `packed`. */
static void pack(enum format format, const void *data, size_t size, size_t count)
{
    z_stream z = {.next_out = packed.data + packed.size,
                  .avail_out = (uInt)(sizeof packed.data - packed.size)};
    assert_int_equal(deflateInit2(&z, Z_BEST_SPEED, Z_DEFLATED, format, 8, Z_RLE), Z_OK);
    while (count-- > 0) {
        z.next_in = data;
        z.avail_in = (uInt)size;
        assert_int_equal(deflate(&z, count ? Z_NO_FLUSH : Z_FINISH), count ? Z_OK : Z_STREAM_END);
    }
    packed.size += z.total_out;
    assert_int_equal(deflateEnd(&z), Z_OK);
}

static void pack_pattern(enum format format, size_t size)
{
    packed.size = 0;
    pack(format, pattern_at(0), size, 1);
}

/* The server sends the first `size` bytes of `packed`, with or without their length. */
static const char *serve_packed(const char *status, const char *coding, size_t size, bool counted)
{
    static char reply[sizeof packed.data + 256];
    int head = sprintf(reply, "HTTP/1.1 %s\r\nConnection: close\r\nContent-Encoding: %s\r\n",
                       status, coding);
    head += counted ? sprintf(reply + head, "Content-Length: %zu\r\n\r\n", size)
                    : sprintf(reply + head, "\r\n");
    memcpy(reply + head, packed.data, size);
    scripted(reply, HANG_UP);
    script.reply_size = (size_t)head + size;
    return script.url;
}

static void assert_gives_pattern(const char *url, size_t size)
{
    assert_int_equal(FETCH(.url = url), 200);
    assert_int_equal(response.body_size, size);
    assert_true(pattern_matches(response.body, size, 0));
    struct flow flow = {0};
    assert_int_equal(FETCH(.url = url, .sink = take_pattern, .arg = &flow), 200);
    assert_int_equal(flow.taken, size);
}

static const struct {
    const char *name;
    enum format format;
} codings[] = {{"gzip", GZIP}, {"X-GZIP", GZIP}, {"deflate", ZLIB}, {"deflate", RAW}};

static void gzip_and_both_forms_of_deflate_are_undone(void **state)
{
    (void)state;
    const size_t sizes[] = {0, 1, KIB(64), KIB(200)};
    for (size_t i = 0; i < COUNT_OF(codings); i++) {
        for (size_t j = 0; j < COUNT_OF(sizes); j++) {
            pack_pattern(codings[i].format, sizes[j]);
            assert_gives_pattern(serve_packed("200 OK", codings[i].name, packed.size, j % 2),
                                 sizes[j]);
        }
    }
    pack_pattern(GZIP, 100);
    pack(GZIP, pattern_at(100), 50, 1);
    assert_gives_pattern(serve_packed("200 OK", "gzip", packed.size, true), 150);
}

static void a_compressed_body_cut_off_anywhere_is_a_failure(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(codings); i++) {
        pack_pattern(codings[i].format, 10);
        for (size_t size = 0; size < packed.size; size++) {
            const char *url = serve_packed("200 OK", codings[i].name, size, size % 2);
            assert_int_equal(FETCH(.url = url), -ENODATA);
            assert_null(response.body);
            assert_int_equal(FETCH(.url = url, .sink = take_pattern, .arg = &(struct flow){0}),
                             -ENODATA);
        }
    }
}

static void a_response_without_a_body_may_name_a_coding(void **state)
{
    (void)state;
    assert_int_equal(FETCH(.url = serve_packed("200 OK", "gzip", 0, true)), 200);
    assert_int_equal(FETCH(.url = serve_packed("200 OK", "gzip", 0, false), .method = "HEAD"), 200);
    assert_int_equal(FETCH(.url = serve_packed("204 Empty", "gzip", 0, false)), 204);
    assert_int_equal(FETCH(.url = serve_packed("304 Same", "gzip", 0, false)), 304);
}

static void a_damaged_body_or_an_unknown_coding_is_a_failure(void **state)
{
    (void)state;
    pack_pattern(GZIP, 100);
    assert_int_equal(FETCH(.url = serve_packed("200 OK", "identity, GZIP", packed.size, true)),
                     200);
    assert_int_equal(response.body_size, 100);
    assert_int_equal(FETCH(.url = serve_packed("200 OK", "br", packed.size, true)), -EPROTO);
    assert_why("Content-Encoding");
    assert_int_equal(FETCH(.url = script.url, .no_compression = true), 200);
    assert_int_equal(response.body_size, packed.size);
    packed.data[packed.size - 5] ^= 1; /* In the checksum. */
    assert_int_equal(FETCH(.url = serve_packed("200 OK", "gzip", packed.size, true)), -EPROTO);
}

static void only_what_can_be_undone_is_asked_for(void **state)
{
    (void)state;
    const char *headers[] = {"Accept-Encoding: gzip, br;q=0.9", NULL};
    assert_int_equal(FETCH(.url = script.url, .headers = headers), 200);
    assert_non_null(strstr(script.head, "Accept-Encoding: gzip\r\n"));
    assert_int_equal(FETCH(.url = script.url, .headers = headers, .no_compression = true), 200);
    assert_non_null(strstr(script.head, headers[0]));
    headers[0] = "Accept-Encoding: deflate;q=1, identity";
    assert_int_equal(FETCH(.url = script.url, .headers = headers), 200);
    assert_non_null(strstr(script.head, headers[0]));
}

static void a_range_is_one_of_the_bytes_that_the_server_keeps(void **state)
{
    (void)state;
    const char *headers[] = {"range: bytes=0-9", NULL};
    pack_pattern(GZIP, 100);
    assert_int_equal(FETCH(.url = serve_packed("206 Part", "gzip", 10, true), .headers = headers),
                     206);
    assert_null(strstr(script.head, "Accept-Encoding"));
    assert_int_equal(response.body_size, 10);
    assert_memory_equal(response.body, packed.data, 10);
}

static ssize_t count_zeros(const void *data, size_t size, void *flow)
{
    struct flow *f = flow;
    check(((const char *)data)[size - 1] == 0 && size <= KIB(64));
    f->taken += size;
    return 0;
}

static void a_sink_gets_a_bomb_in_small_parts_and_can_be_cancelled(void **state)
{
    (void)state;
    static const char zeros[MIB(1)];
    packed.size = 0;
    pack(GZIP, zeros, sizeof zeros, 80);
    struct flow flow = {0};
    sley_http_request request = {.url = serve_packed("200 OK", "gzip", packed.size, true),
                                 .sink = count_zeros,
                                 .arg = &flow};
    assert_int_equal(fetch(request), 200);
    assert_int_equal(flow.taken, MIB(80));

    flow.taken = 0;
    sley_future *fetching = sley_spawn(sley_http_fetch(&request, NULL));
    while (flow.taken == 0)
        assert_int_equal(sley_await(sley_yield()), 0);
    sley_future_cancel(fetching);
    assert_int_equal(join_and_release(fetching), -ECANCELED);
    assert_in_range(flow.taken, 1, MIB(1));
}

RUN_TESTS(script_test(gzip_and_both_forms_of_deflate_are_undone),
          script_test(a_compressed_body_cut_off_anywhere_is_a_failure),
          script_test(a_response_without_a_body_may_name_a_coding),
          script_test(a_damaged_body_or_an_unknown_coding_is_a_failure),
          script_test(only_what_can_be_undone_is_asked_for),
          script_test(a_range_is_one_of_the_bytes_that_the_server_keeps),
          script_test(a_sink_gets_a_bomb_in_small_parts_and_can_be_cancelled))
