/* Scenes in which the pattern flows through a stream, so that any lost or repeated byte shows. */
#include "stream_scenes.h"

#include "support/net.h"
#include "support/pattern.h"
#include "support/streams.h"

#include <fcntl.h>
#include <unistd.h>

enum { MESSAGE = 100, TAIL = 10, FLOOD = 48 << 10, LARGE = 160 << 10, HUGE = 1400 << 10 };

static struct scene {
    sley_stream *writer, *reader, *source;
    size_t written; /* By writes that have succeeded. */
    size_t size;    /* Of the op's write, or of what the release sends. */
    size_t drained, copied;
    const void *peeked;
    sley_future *draining, *feeding;
    int fd;
} s;
static char buffer[FLOOD];

void drop_streams(sley_stream *first, sley_stream *second)
{
    sley_stream_reset(first);
    sley_stream_reset(second);
    sley_stream_close(first);
    sley_stream_close(second);
}

static bool put(size_t size)
{
    ssize_t result = sley_try_write(s.writer, pattern_at(s.written), size);
    s.written += result > 0 ? size : 0;
    return result != -EAGAIN && check_equal(result, size);
}

ssize_t peek_behind(void *unused)
{
    (void)unused;
    const void *data;
    return sley_await(sley_peek(s.reader, &data, 1));
}

ssize_t flush_behind(void *unused)
{
    (void)unused;
    return sley_await(sley_flush(s.writer));
}

/* Before the audit's own ops, which would wake a follower that had been forgotten. */
static void check_follower(void)
{
    check(!this_row->follower || join_follower() >= 0 || loop_was_closed());
}

/* ---- Reading ---- */

void open_silent(void)
{
    s = (struct scene){.size = MESSAGE};
    memset(buffer, 0, MESSAGE);
    check_equal(this_row->pair(&s.writer, &s.reader), 0);
}

/* The op finds all but the end of what it needs, and of its delimiter. */
void open_half_sent(void)
{
    open_silent();
    check(put(MESSAGE - 4));
}

/* A reader that has fallen behind, and so takes bytes straight from the kernel. */
void open_flooded(void)
{
    open_silent();
    for (int i = 0; i < 2; i++) {
        check(put(FLOOD));
        check_equal(
            sley_await(sley_all_ok(sley_flush(s.writer), sley_read_exact(s.reader, buffer, FLOOD))),
            0);
    }
    s.drained = s.written;
    s.size = FLOOD;
}

void send_rest(void) { check(put(s.size)); }

sley_op *make_read(void) { return sley_read(s.reader, lend(buffer, MESSAGE), MESSAGE); }
sley_op *make_large_read(void) { return sley_read(s.reader, LEND(buffer), FLOOD); }
sley_op *make_read_exact(void) { return sley_read_exact(s.reader, lend(buffer, MESSAGE), MESSAGE); }
sley_op *make_peek(void)
{
    return sley_peek(s.reader, (const void **)lend((void *)&s.peeked, sizeof s.peeked), MESSAGE);
}

sley_op *make_read_until(void)
{
    return sley_read_until(s.reader, lend(buffer, MESSAGE), MESSAGE, pattern_at(MESSAGE - 8), 8);
}

sley_op *make_rival_reads(void)
{
    char *both = lend(buffer, MESSAGE);
    return sley_any_of(sley_read_exact(s.reader, both, TAIL),
                       sley_read_exact(s.reader, both, TAIL));
}

void audit_read(ssize_t result)
{
    check_follower();
    if (result != -ECANCELED && check(result > 0)) {
        check(pattern_matches(buffer, (size_t)result, s.drained));
        s.drained += (size_t)result;
    }
    sley_future *ending = sley_spawn(sley_stream_shutdown(s.writer));
    check_equal(read_pattern_to_end(s.reader, &s.drained), 0);
    check_equal(join_and_release(ending), 0);
    check_equal(s.drained, s.written);
    drop_streams(s.writer, s.reader);
}

void audit_rival_reads(ssize_t result) { audit_read(took_effect(result, 0) ? TAIL : result); }

void audit_peek(ssize_t result)
{
    if (result == -ECANCELED)
        check(!s.peeked);
    else if (check(result >= MESSAGE) && !loop_was_closed())
        check(pattern_matches(s.peeked, (size_t)result, 0));
    audit_read(-ECANCELED);
}

/* ---- Writing ---- */

void open_narrow(void)
{
    open_silent();
    if (!sley_sim_seed()) /* A pipe refuses this, and is narrow anyway. */
        (void)setsockopt(sley_stream_fd(s.writer), SOL_SOCKET, SO_SNDBUF, &(int){FLOOD},
                         sizeof(int));
    check_equal(sley_await(sley_stream_unbind(s.reader)), 0);
}

void open_stalled(void)
{
    open_narrow();
    while (put(FLOOD))
        continue;
}

static ssize_t drain(void *unused)
{
    (void)unused;
    ssize_t end = read_pattern_to_end(s.reader, &s.drained);
    (void)sley_await(sley_stream_unbind(s.reader));
    return end;
}

void start_draining(void) { s.draining = sley_spawn_on(elsewhere(), sley_task(drain, NULL)); }

static const char *next_bytes(size_t size)
{
    return lend_bytes(pattern_at(s.written), s.size = size);
}

sley_op *make_write(void) { return sley_write(s.writer, next_bytes(MESSAGE), MESSAGE); }
sley_op *make_large_write(void) { return sley_write(s.writer, next_bytes(LARGE), LARGE); }
sley_op *make_huge_write(void) { return sley_write(s.writer, next_bytes(HUGE), HUGE); }
sley_op *make_flush(void) { return sley_flush(s.writer); }
sley_op *make_shutdown(void) { return sley_stream_shutdown(s.writer); }
sley_op *make_unbind(void) { return sley_stream_unbind(s.writer); }

sley_op *make_writev(void)
{
    char *bytes = (char *)next_bytes(LARGE);
    struct iovec parts[] = {{bytes, 1}, {bytes + 1, LARGE - 2}, {NULL, 0}, {bytes + LARGE - 1, 1}};
    return sley_writev(s.writer, parts, COUNT_OF(parts));
}

sley_op *make_write_fds(void)
{
    if (s.fd == 0) /* A trial may make the op many times. */
        s.fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return sley_write_fds(s.writer, next_bytes(LARGE), LARGE, &s.fd, 1);
}

/* The stream still takes a write, and the peer gets just what the results have promised. */
static void finish_writing(bool still_open)
{
    check_follower();
    ssize_t result = sley_await(sley_write(s.writer, pattern_at(s.written), TAIL));
    check_equal(result, still_open ? TAIL : -EPIPE);
    check_equal(sley_await(sley_stream_shutdown(s.writer)), 0);
    check_equal(join_and_release(s.draining), 0);
    check_equal(s.drained, s.written + (still_open ? TAIL : 0));
}

static void audit_open(void)
{
    finish_writing(true);
    drop_streams(s.writer, s.reader);
}

void audit_write(ssize_t result)
{
    if (result != -ECONNABORTED || !check_equal(s.size, HUGE)) {
        s.written += took_effect(result, s.size) ? s.size : 0;
        audit_open();
        return;
    }
    check_equal(sley_await(sley_write(s.writer, "", 1)), -ECONNABORTED);
    close_stream(&s.writer);
    (void)join_and_release(s.draining);
    check(s.drained < HUGE);
    sley_stream_close(s.reader);
}

void audit_write_fds(ssize_t result)
{
    close(s.fd);
    bool sent = took_effect(result, LARGE);
    s.written += sent ? LARGE : 0;
    finish_writing(true);
    if (sent)
        check_equal(close(sley_stream_take_fd(s.reader)), 0);
    check_equal(sley_stream_take_fd(s.reader), -EAGAIN);
    drop_streams(s.writer, s.reader);
}

void audit_flush(ssize_t result)
{
    check(!took_effect(result, 0) || sley_stream_unsent(s.writer) == 0);
    audit_open();
}

void audit_shutdown(ssize_t result)
{
    finish_writing(!took_effect(result, 0));
    drop_streams(s.writer, s.reader);
}

void audit_unbind(ssize_t result)
{
    bool movable = took_effect(result, 0) || loop_was_closed();
    sley_op *visit = sley_sequence(sley_flush(s.writer), sley_stream_unbind(s.writer));
    check_equal(sley_await(sley_on(elsewhere(), visit)), movable ? 0 : -EXDEV);
    check_equal(log_take("") != 0, !movable);
    audit_open();
}

/* ---- Copying ---- */

static ssize_t feed(void *stream)
{
    ssize_t result = sley_await(sley_write(stream, pattern_at(0), (size_t)2 * LARGE));
    sley_stream_close(stream);
    return result;
}

void open_copy(void)
{
    open_narrow();
    sley_stream *fed = NULL;
    check_equal(this_row->pair(&fed, &s.source), 0);
    check_equal(sley_await(sley_stream_unbind(fed)), 0);
    s.written = (size_t)2 * LARGE;
    s.feeding = sley_spawn_on(elsewhere(), sley_task(feed, fed));
}

void open_file_copy(void)
{
    open_narrow();
    int fd = temporary_file();
    s.written = (size_t)2 * LARGE;
    check_equal(pwrite(fd, pattern_at(0), s.written, 0), s.written);
    check_equal(sley_stream_from_fd(&s.source, fd), 0);
}

sley_op *make_copy(void) { return sley_copy(s.source, s.writer); }
sley_op *make_copy_n(void)
{
    return sley_copy_n(s.source, s.writer, s.written - 1, LEND(s.copied));
}

void audit_copy(ssize_t result)
{
    bool counted = this_row->make == make_copy_n;
    bool whole = took_effect(result, s.written - counted);
    ssize_t rest = sley_await(sley_copy(s.source, s.writer));
    check(rest >= 0 && (!whole || rest == counted));
    if (counted)
        check_equal(s.copied + (size_t)rest, s.written);
    if (s.feeding)
        check_equal(join_and_release(s.feeding), s.written);
    drop_streams(s.source, NULL);
    audit_open();
}
