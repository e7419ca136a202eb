/* Connections and traffic that several scenarios need. */
#include "sweep.h"

#include <string.h>

struct job {
    sley_stream *s;
    size_t size;
};

static char traffic[MOST_TRAFFIC];

/* pattern_at() takes longer to set up than most sweeps take to run. */
__attribute__((constructor)) static void make_traffic(void)
{
    uint64_t state = 1;
    for (size_t i = 0; i < sizeof traffic; i++)
        traffic[i] = (char)random_below_from(&state, 256);
}

const char *traffic_at(size_t offset) { return traffic + offset; }

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

static ssize_t send_all(void *arg)
{
    static const size_t pieces[] = {100, 3000, KIB(20), KIB(70)};
    const struct job *job = arg;
    ssize_t result = 0;
    for (size_t sent = 0, i = 0; result >= 0 && sent < job->size; sent += (size_t)result, i++) {
        size_t size = smaller(pieces[i % COUNT_OF(pieces)], job->size - sent);
        char *data = (char *)traffic_at(sent);
        struct iovec parts[] = {{data, size / 2}, {data + size / 2, size - size / 2}};
        result = sley_await(i % 2 ? sley_writev(job->s, parts, 2) : sley_write(job->s, data, size));
        is(result, size);
    }
    return result < 0 ? result : sley_await(sley_stream_shutdown(job->s));
}

static ssize_t read_some(sley_stream *s, char *buf, size_t cap, size_t at, size_t left, size_t way)
{
    const void *lent;
    if (left < 16 || way > 3)
        return sley_await(sley_read(s, buf, cap));
    if (way == 0)
        return sley_await(sley_read_until(s, buf, cap, traffic_at(at + 8), 4));
    if (way == 1)
        return sley_await(sley_read(s, buf, 1000));
    if (way == 2)
        return sley_await(sley_read_exact(s, buf, smaller(left, KIB(30))));
    ssize_t result = sley_await(sley_peek(s, &lent, smaller(left, KIB(20))));
    if (result > 0) {
        result = (ssize_t)smaller((size_t)result, cap);
        memcpy(buf, lent, (size_t)result);
        sley_consume(s, (size_t)result);
    }
    return result;
}

/* An early end is the sender's failure to report. */
static ssize_t expect_all(void *arg)
{
    const struct job *job = arg;
    char buf[KIB(64)];
    for (size_t got = 0, way = 0;; way++) {
        ssize_t result = read_some(job->s, buf, sizeof buf, got, job->size - got, way);
        if (result <= 0)
            return result == 0 && got < job->size ? -ENODATA : result;
        if (!check(memcmp(buf, traffic_at(got), (size_t)result) == 0))
            return -EBADMSG;
        got += (size_t)result;
        check(got <= job->size);
    }
}

sley_op *send_traffic(sley_stream *to, size_t size)
{
    return sley_task_copy(send_all, &(struct job){to, size}, sizeof(struct job));
}

sley_op *expect_traffic(sley_stream *from, size_t size)
{
    return sley_task_copy(expect_all, &(struct job){from, size}, sizeof(struct job));
}

sley_op *transfer(sley_stream *to, sley_stream *from, size_t size)
{
    return sley_all_ok(expect_traffic(from, size), send_traffic(to, size));
}

bool listen_anywhere(sley_listener **out, char address[SLEY_ADDR_TEXT])
{
    sley_addr addr;
    return ok(sley_listen(out, "127.0.0.1:0", NULL)) && ok(sley_listener_addr(*out, &addr)) &&
           sley_addr_format(&addr, address);
}

bool connect_pair(sley_stream **client, sley_stream **server)
{
    sley_listener *listener;
    char address[SLEY_ADDR_TEXT];
    *client = *server = NULL;
    bool connected =
        listen_anywhere(&listener, address) &&
        succeeds(sley_all_ok(sley_accept(listener, server), sley_connect(client, address, NULL)));
    sley_listener_close(listener);
    return connected;
}
