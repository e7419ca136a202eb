/* Steps that tests take on a stream of any kind. */
#include "streams.h"

#include <errno.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <string.h>

sley_op *write_text(sley_stream *s, const char *text) { return sley_write(s, text, strlen(text)); }

sley_op *read_line(sley_stream *s, void *buf, size_t cap)
{
    return sley_read_until(s, buf, cap, "\n", 1);
}

void send_bytes(sley_stream *s, const void *bytes, size_t size)
{
    check_equal(sley_await(sley_write(s, bytes, size)), size);
    check_equal(sley_await(sley_flush(s)), 0);
}

void send_text(sley_stream *s, const char *text) { send_bytes(s, text, strlen(text)); }

bool receives(sley_stream *s, const char *text)
{
    char buf[256];
    size_t size = strlen(text);
    return check(size <= sizeof buf) &&
           check_equal(sley_await(sley_timeout(SLEY_S(10), sley_read_exact(s, buf, size))), size) &&
           check(memcmp(buf, text, size) == 0);
}

ssize_t read_end(sley_stream *s)
{
    char byte;
    return sley_await(sley_timeout(SLEY_S(10), sley_read(s, &byte, 1)));
}

ssize_t read_pattern_to_end(sley_stream *s, size_t *offset)
{
    char buf[KIB(32) + 1];
    ssize_t n;
    while ((n = sley_await(sley_read(s, buf, sizeof buf))) > 0) {
        if (!check(pattern_matches(buf, (size_t)n, *offset)))
            return -EBADMSG;
        *offset += (size_t)n;
    }
    return n;
}

/* Far more than the kernel and sley may hold between them. */
#define UNBOUNDED MIB(24)

static size_t write_until_refused(sley_stream *s, size_t offset)
{
    enum { PIECE = 3000 };
    ssize_t n;
    while ((n = sley_try_write(s, pattern_at(offset), PIECE)) == PIECE && offset < UNBOUNDED)
        offset += PIECE;
    check_equal(n, -EAGAIN);
    return offset;
}

/* Whether TCP may yet make room with no help from the reader: by an acknowledgement that is
 * delayed, or by filling a window that was too small to send into at once. */
static bool tcp_is_under_way(const sley_stream *s)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    if (getsockopt(sley_stream_fd(s), IPPROTO_TCP, TCP_INFO, &info, &size) < 0)
        return false;
    bool peer_drops = info.tcpi_retransmits != 0;
    return !peer_drops && (info.tcpi_unacked != 0 || info.tcpi_snd_wnd != 0);
}

/* Where the call above cannot tell, only time does. An acknowledgement may be 40 ms late. */
static sley_ns time_to_settle(const sley_stream *s)
{
    return !HAS_POSIX && sley_stream_peer_addr(s, &(sley_addr){0}) == 0 ? SLEY_MS(100)
                                                                        : SLEY_MS(20);
}

size_t write_until_stalled(sley_stream *s)
{
    size_t written = 0;
    bool moving;
    do {
        written = write_until_refused(s, written);
        size_t unsent = sley_stream_unsent(s);
        moving = tcp_is_under_way(s);
        let_input_arrive(); /* The reader's stream may read ahead. */
        ssize_t result = sley_await(sley_timeout(time_to_settle(s), sley_flush(s)));
        if (!check(result == 0 || result == -ETIMEDOUT))
            break;
        moving = moving || tcp_is_under_way(s) || sley_stream_unsent(s) != unsent;
    } while (moving && check(written < UNBOUNDED));
    return write_until_refused(s, written);
}

static ssize_t keep_writing(void *s)
{
    ssize_t n;
    while ((n = sley_await(sley_write(s, pattern_at(0), 1000))) == 1000)
        let_others_run();
    return n;
}

sley_op *write_until_failure(sley_stream *s) { return sley_task(keep_writing, s); }

bool is_broken_connection(ssize_t result) { return result == -EPIPE || result == -ECONNRESET; }

ssize_t echo_until_end(sley_stream *s, void *arg)
{
    (void)arg;
    char buf[KIB(4)];
    ssize_t n;
    while ((n = sley_await(sley_read(s, buf, sizeof buf))) > 0)
        if ((n = sley_await(sley_write(s, buf, (size_t)n))) < 0)
            break;
    return n;
}

void let_input_arrive(void)
{
    for (int tick = 0; tick < 3; tick++)
        let_others_run();
}

void assert_loop_idles(void)
{
    let_input_arrive();
    sley_ns before = process_cpu_time();
    assert_int_equal(sley_await(sley_sleep(SLEY_MS(250))), 0);
    assert_in_range(process_cpu_time() - before, 0, SLEY_MS(40));
}
