/* An HTTP/2 client that writes its own frames, and a server for it. */
#include "h2_peer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FRAME_HEADER = 9, MOST_PAYLOAD = 16384 };

struct h2_site h2_site_open(sley_web_handler *handler, void *arg, const sley_web_options *options)
{
    struct h2_site site = {0};
    sley_addr address;
    check_equal(sley_listen(&site.listener, "127.0.0.1:0", NULL), 0);
    check_equal(sley_listener_addr(site.listener, &address), 0);
    sley_addr_format(&address, site.address);
    site.serving = sley_spawn(sley_web_serve(site.listener, handler, arg, options));
    return site;
}

void h2_site_close(struct h2_site *site)
{
    check_equal(sley_future_stop(site->serving), -ECANCELED);
    sley_future_release(site->serving);
    sley_listener_close(site->listener);
}

/* ---- Writing ---- */

static void put_number(uint8_t *out, size_t size, uint32_t number)
{
    for (; size > 0; number >>= 8)
        out[--size] = (uint8_t)number;
}

/* A write may fail, since the server hangs up on some tests. */
void h2_send(struct h2_peer *p, uint8_t type, uint8_t flags, int32_t id, const void *data,
             size_t size)
{
    uint8_t frame[FRAME_HEADER + MOST_PAYLOAD] = {[3] = type, flags};
    put_number(frame, 3, (uint32_t)size);
    put_number(frame + 5, 4, (uint32_t)id);
    if (size > 0)
        memcpy(frame + FRAME_HEADER, data, size);
    if (sley_try_write(p->stream, frame, FRAME_HEADER + size) == -EAGAIN)
        (void)sley_await(sley_write(p->stream, frame, FRAME_HEADER + size));
}

void h2_send_number(struct h2_peer *p, uint8_t type, int32_t id, uint32_t number)
{
    uint8_t payload[4];
    put_number(payload, 4, number);
    h2_send(p, type, 0, id, payload, 4);
}

void h2_open_windows(struct h2_peer *p)
{
    uint8_t setting[6] = {0, NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE};
    put_number(setting + 2, 4, INT32_MAX);
    h2_send(p, NGHTTP2_SETTINGS, 0, 0, setting, sizeof setting);
    p->keeps_windows = true;
}

/* A string of HPACK, without Huffman's code. */
static uint8_t *put_string(uint8_t *out, const char *text, size_t size)
{
    *out++ = (uint8_t)(size < 127 ? size : 127);
    if (size >= 127) {
        size_t rest = size - 127;
        for (; rest >= 128; rest /= 128)
            *out++ = (uint8_t)(rest % 128 + 128);
        *out++ = (uint8_t)rest;
    }
    return (uint8_t *)memcpy(out, text, size) + size;
}

static uint8_t *put_field(uint8_t *out, const char *name, size_t name_size, const char *value,
                          size_t value_size)
{
    *out++ = 0;
    return put_string(put_string(out, name, name_size), value, value_size);
}

size_t h2_encode(uint8_t *out, const char *line, const char *headers)
{
    uint8_t *at = out;
    if (line) {
        const char *path = strchr(line, ' ') + 1;
        at = put_field(at, ":method", 7, line, (size_t)(path - 1 - line));
        at = put_field(at, ":scheme", 7, "http", 4);
        at = put_field(at, ":authority", 10, "site.test", 9);
        at = put_field(at, ":path", 5, path, strlen(path));
    }
    for (const char *name = headers; *name;) {
        const char *value = strstr(name, ": ") + 2, *end = strchr(value, '\n');
        at = put_field(at, name, (size_t)(value - 2 - name), value, (size_t)(end - value));
        name = end + 1;
    }
    return (size_t)(at - out);
}

static struct h2_reply *reply_of(struct h2_peer *p, int32_t id)
{
    return &p->replies[(size_t)id / 2 % COUNT_OF(p->replies)];
}

struct h2_reply *h2_new_stream(struct h2_peer *p)
{
    struct h2_reply *r = reply_of(p, p->next_id);
    *r = (struct h2_reply){
        .id = p->next_id, .is_pattern = true, .window = NGHTTP2_INITIAL_WINDOW_SIZE};
    p->next_id += 2;
    return r;
}

struct h2_reply *h2_ask(struct h2_peer *p, const char *line, const char *headers, bool more)
{
    static uint8_t block[8 * MOST_PAYLOAD];
    struct h2_reply *r = h2_new_stream(p);
    size_t size = h2_encode(block, line, headers);
    for (size_t at = 0, piece; at < size; at += piece) {
        piece = size - at < MOST_PAYLOAD ? size - at : MOST_PAYLOAD;
        uint8_t flags = (at + piece == size ? NGHTTP2_FLAG_END_HEADERS : 0) |
                        (at == 0 && !more ? NGHTTP2_FLAG_END_STREAM : 0);
        h2_send(p, at == 0 ? NGHTTP2_HEADERS : NGHTTP2_CONTINUATION, flags, r->id, block + at,
                piece);
    }
    return r;
}

void h2_upload(struct h2_peer *p, struct h2_reply *r, const void *data, size_t size, bool last)
{
    for (size_t at = 0, piece; at < size; at += piece) {
        h2_until(p, r->window > 0 || r->reset);
        if (r->reset || p->end != PENDING)
            return;
        piece = size - at < MOST_PAYLOAD ? size - at : MOST_PAYLOAD;
        piece = piece < r->window ? piece : r->window;
        r->window -= piece;
        h2_send(p, NGHTTP2_DATA, 0, r->id, (const char *)data + at, piece);
    }
    if (last)
        h2_send(p, NGHTTP2_DATA, NGHTTP2_FLAG_END_STREAM, r->id, NULL, 0);
}

/* ---- Reading ---- */

static uint32_t number_at(const uint8_t *bytes, size_t size)
{
    uint32_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | bytes[i];
    return number;
}

static void take_headers(struct h2_peer *p, struct h2_reply *r, const uint8_t *data, size_t size,
                         bool last)
{
    for (int flags = NGHTTP2_HD_INFLATE_EMIT; flags & NGHTTP2_HD_INFLATE_EMIT;) {
        nghttp2_nv field;
        ssize_t taken = nghttp2_hd_inflate_hd2(p->inflater, &field, &flags, data, size, last);
        if (!check(taken >= 0))
            return;
        data += taken;
        size -= (size_t)taken;
        if (flags & NGHTTP2_HD_INFLATE_FINAL)
            nghttp2_hd_inflate_end_headers(p->inflater);
        if (!(flags & NGHTTP2_HD_INFLATE_EMIT))
            return;
        size_t used = strlen(r->head);
        if (field.name[0] != ':')
            (void)snprintf(r->head + used, sizeof r->head - used, "%s: %s\n", field.name,
                           field.value);
        else if (field.value[0] == '1')
            r->continues++;
        else
            r->status = (int)strtol((const char *)field.value, NULL, 10);
    }
}

static void take_data(struct h2_peer *p, struct h2_reply *r, const uint8_t *data, size_t size)
{
    size_t room = r->size < sizeof r->body ? sizeof r->body - 1 - r->size : 0;
    if (room > 0)
        memcpy(r->body + r->size, data, size < room ? size : room);
    r->is_pattern &= pattern_matches(data, size, r->size);
    r->size += size;
    if (size > 0 && !p->keeps_windows)
        h2_send_number(p, NGHTTP2_WINDOW_UPDATE, r->id, (uint32_t)size);
}

static void take_settings(struct h2_peer *p, const uint8_t *data, size_t size)
{
    for (size_t at = 0; at < size; at += 6)
        if (number_at(data + at, 2) == NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS)
            p->most_streams = number_at(data + at + 2, 4);
}

bool h2_step(struct h2_peer *p)
{
    uint8_t header[FRAME_HEADER], data[MOST_PAYLOAD];
    if (p->end != PENDING)
        return false;
    ssize_t result = sley_await(sley_read_exact(p->stream, header, sizeof header));
    size_t size = result > 0 ? number_at(header, 3) : 0;
    if (size > 0 && check(size <= sizeof data))
        result = sley_await(sley_read_exact(p->stream, data, size));
    if (result <= 0) {
        p->end = result;
        return false;
    }

    uint8_t type = header[3], flags = header[4];
    int32_t id = (int32_t)number_at(header + 5, 4);
    struct h2_reply other = {.id = id}, *r = reply_of(p, id)->id == id ? reply_of(p, id) : &other;
    if (type == NGHTTP2_HEADERS || type == NGHTTP2_CONTINUATION) {
        take_headers(p, r, data, size, flags & NGHTTP2_FLAG_END_HEADERS);
    } else if (type == NGHTTP2_DATA) {
        take_data(p, r, data, size);
    } else if (type == NGHTTP2_RST_STREAM && size == 4) {
        r->reset = true;
        r->reset_code = number_at(data, 4);
    } else if (type == NGHTTP2_WINDOW_UPDATE && size == 4) {
        r->window += number_at(data, 4);
    } else if (type == NGHTTP2_SETTINGS) {
        take_settings(p, data, size);
    } else if (type == NGHTTP2_PING) {
        p->pongs++;
    } else if (type == NGHTTP2_GOAWAY && size >= 8) {
        p->got_goaway = true;
        p->goaway_last = (int32_t)number_at(data, 4);
        p->goaway_code = number_at(data + 4, 4);
    }
    if ((type == NGHTTP2_HEADERS || type == NGHTTP2_DATA) && (flags & NGHTTP2_FLAG_END_STREAM))
        r->ended = true;
    return true;
}

struct h2_reply *h2_await(struct h2_peer *p, struct h2_reply *r)
{
    h2_until(p, r->ended || r->reset);
    return r;
}

/* The answer to a ping goes ahead of other frames, so it takes a second ping to get behind them. */
void h2_sync(struct h2_peer *p)
{
    for (int i = 0; i < 2; i++) {
        size_t before = p->pongs;
        h2_send(p, NGHTTP2_PING, 0, 0, "8 bytes.", 8);
        h2_until(p, p->pongs > before);
    }
}

bool h2_goes_away(struct h2_peer *p, uint32_t code)
{
    h2_until(p, false);
    return check(p->got_goaway) && check_equal(p->goaway_code, code);
}

/* ---- Connecting. The connection's window is opened for good, so only the streams' count. ---- */

struct h2_peer *h2_connect(const struct h2_site *site)
{
    struct h2_peer *p = calloc(1, sizeof *p);
    if (!p || nghttp2_hd_inflate_new(&p->inflater) != 0)
        abort();
    p->next_id = 1;
    p->end = PENDING;
    check_equal(sley_await(sley_connect(&p->stream, site->address, NULL)), 0);
    check(sley_try_write(p->stream, NGHTTP2_CLIENT_MAGIC, NGHTTP2_CLIENT_MAGIC_LEN) > 0);
    h2_send(p, NGHTTP2_SETTINGS, 0, 0, NULL, 0);
    h2_send_number(p, NGHTTP2_WINDOW_UPDATE, 0, INT32_MAX - NGHTTP2_INITIAL_WINDOW_SIZE);
    h2_until(p, p->most_streams > 0);
    return p;
}

void h2_disconnect(struct h2_peer *p)
{
    sley_stream_close(p->stream);
    nghttp2_hd_inflate_del(p->inflater);
    free(p);
}
