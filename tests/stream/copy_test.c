/* Copying between streams of every kind, and what a cancelled or failed copy leaves behind. */
#include "support/conformance/conformance.h"
#include "support/framing.h"
#include "support/net.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* ---- Stand-ins for the C library's calls, to see which way the bytes take ---- */

static size_t spliced, sent_from_files;
static bool refuse_splice_out;

ssize_t own_splice(int in, off64_t *in_at, int out, off64_t *out_at, size_t size,
                   unsigned flags) __asm__("splice");
ssize_t own_splice(int in, off64_t *in_at, int out, off64_t *out_at, size_t size, unsigned flags)
{
    if (refuse_splice_out && fcntl(out, F_GETPIPE_SZ) < 0) {
        errno = EINVAL;
        return -1;
    }
    ssize_t result = syscall(SYS_splice, in, in_at, out, out_at, size, flags);
    spliced += result > 0 ? (size_t)result : 0;
    return result;
}

ssize_t own_sendfile(int out, int in, off_t *offset, size_t size) __asm__("sendfile");
ssize_t own_sendfile(int out, int in, off_t *offset, size_t size)
{
    ssize_t result = syscall(SYS_sendfile, out, in, offset, size);
    sent_from_files += result > 0 ? (size_t)result : 0;
    return result;
}

static bool kernel_can_copy(void) { return HAS_POSIX && !sley_sim_seed(); }

/* ---- A route: producer to `from`, the copy, and `to` to consumer ---- */

typedef int open_pair_fn(sley_stream **writer, sley_stream **reader);

/* A simulation has no pipes, and no kernel to move the bytes. */
static int open_piped_pair(sley_stream **writer, sley_stream **reader)
{
    return sley_sim_seed() ? open_unix_pair(writer, reader) : open_pipe_pair(writer, reader);
}

static open_pair_fn *const kinds[] = {open_tcp_pair, open_unix_pair, open_piped_pair,
                                      open_framed_pair};

struct route {
    sley_stream *producer, *from, *to, *consumer;
    size_t consumed;
};

static struct route route_open(open_pair_fn *in, open_pair_fn *out)
{
    struct route r = {0};
    assert_int_equal(in(&r.producer, &r.from), 0);
    assert_int_equal(out(&r.to, &r.consumer), 0);
    spliced = sent_from_files = 0;
    refuse_splice_out = false;
    return r;
}

static void route_close(struct route *r)
{
    close_stream(&r->consumer);
    close_stream(&r->to);
    close_stream(&r->from);
    close_stream(&r->producer);
}

static sley_future *produce(const struct route *r, size_t size)
{
    return sley_spawn(sley_sequence(sley_write(r->producer, pattern_at(0), size),
                                    sley_stream_shutdown(r->producer)));
}

static ssize_t consume_to_end(void *arg)
{
    struct route *r = arg;
    return read_pattern_to_end(r->consumer, &r->consumed);
}

static sley_future *consume(struct route *r) { return sley_spawn(sley_task(consume_to_end, r)); }

static void assert_consumed(struct route *r, sley_future *consuming, size_t size)
{
    assert_int_equal(sley_await(sley_stream_shutdown(r->to)), 0);
    assert_int_equal(join_and_release(consuming), 0);
    assert_int_equal(r->consumed, size);
}

static void assert_rest_is_unread(const struct route *r, size_t offset, size_t size)
{
    assert_int_equal(read_pattern_to_end(r->from, &offset), 0);
    assert_int_equal(offset, size);
}

static void assert_copies_everything(struct route *r, size_t size)
{
    sley_future *producing = produce(r, size);
    sley_future *consuming = consume(r);
    assert_int_equal(sley_await(sley_copy(r->from, r->to)), size);
    assert_int_equal(sley_stream_unsent(r->to), 0);
    assert_int_equal(join_and_release(producing), 0);
    assert_consumed(r, consuming, size);
    route_close(r);
}

/* ---- Copying ---- */

static void any_kind_of_stream_is_copied_to_any_other(void **state)
{
    (void)state;
    const size_t sizes[] = {0, 10, FEWER_IF_SLOW(MIB(3)) + 1};
    for (size_t i = 0; i < COUNT_OF(kinds) * COUNT_OF(kinds) * COUNT_OF(sizes); i++) {
        size_t in = i % COUNT_OF(kinds);
        size_t out = i / COUNT_OF(kinds) % COUNT_OF(kinds);
        size_t size = sizes[i / COUNT_OF(kinds) / COUNT_OF(kinds)];
        struct route r = route_open(kinds[in], kinds[out]);
        assert_copies_everything(&r, size);
        bool plain = kinds[in] != open_framed_pair && kinds[out] != open_framed_pair;
        assert_int_equal(spliced != 0, plain && size > MIB(1) && kernel_can_copy());
    }
}

static void copy_goes_on_where_the_kernel_refuses_to_splice(void **state)
{
    (void)state;
    struct route r = route_open(open_tcp_pair, open_tcp_pair);
    refuse_splice_out = true;
    assert_copies_everything(&r, MIB(3));
    assert_in_range(spliced, 1, MIB(1));
}

static void buffered_input_and_earlier_writes_go_first(void **state)
{
    (void)state;
    struct route r = route_open(open_tcp_pair, open_tcp_pair);
    char head[100];
    sley_future *producing = produce(&r, MIB(2));
    sley_future *consuming = consume(&r);
    assert_int_equal(sley_await(sley_read_exact(r.from, head, sizeof head)), sizeof head);
    assert_int_equal(sley_try_write(r.to, head, sizeof head), sizeof head);
    assert_int_equal(sley_await(sley_copy(r.from, r.to)), MIB(2) - sizeof head);
    assert_int_equal(join_and_release(producing), 0);
    assert_consumed(&r, consuming, MIB(2));
    route_close(&r);
}

static void copy_stops_at_its_limit_and_leaves_the_rest(void **state)
{
    (void)state;
    const size_t limits[] = {0, 1, 70001, MIB(2) + 3};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct route r = route_open(open_tcp_pair, open_piped_pair);
        sley_future *producing = produce(&r, MIB(3));
        sley_future *consuming = consume(&r);
        size_t copied = 7;
        assert_int_equal(sley_await(sley_copy_n(r.from, r.to, limits[i], &copied)), limits[i]);
        assert_int_equal(copied, limits[i]);
        assert_consumed(&r, consuming, limits[i]);
        assert_rest_is_unread(&r, limits[i], MIB(3));
        assert_int_equal(join_and_release(producing), 0);
        route_close(&r);
    }
}

static void stream_copied_to_itself_echoes(void **state)
{
    (void)state;
    struct route r = {0};
    assert_int_equal(open_tcp_pair(&r.producer, &r.from), 0);
    r.to = r.from;
    r.consumer = r.producer;
    sley_future *producing = produce(&r, MIB(4));
    sley_future *consuming = consume(&r);
    assert_int_equal(sley_await(sley_copy(r.from, r.to)), MIB(4));
    assert_int_equal(join_and_release(producing), 0);
    assert_consumed(&r, consuming, MIB(4));
    r.to = r.consumer = NULL;
    route_close(&r);
}

static void quiet_copy_holds_no_pipe_and_still_passes_small_messages(void **state)
{
    (void)state;
    struct route r = route_open(open_tcp_pair, open_tcp_pair);
    size_t descriptors = open_descriptor_count();
    static char received[MIB(2)];
    sley_future *copying = sley_spawn(sley_copy(r.from, r.to));
    assert_int_equal(sley_await(sley_all_ok(sley_write(r.producer, pattern_at(0), MIB(2)),
                                            sley_read_exact(r.consumer, received, MIB(2)))),
                     0);
    assert_true(spliced != 0);
    run_until(open_descriptor_count() == descriptors);
    assert_loop_idles();
    send_text(r.producer, "ping");
    assert_true(receives(r.consumer, "ping"));
    close_stream(&r.producer);
    assert_int_equal(join_and_release(copying), MIB(2) + 4);
    route_close(&r);
}

/* ---- Files ---- */

/* Gives a stream over `size` bytes of the pattern in memory, and its own descriptor of them. */
static sley_stream *open_file(size_t size, int *fd)
{
    sley_stream *s;
    *fd = temporary_file();
    assert_int_equal(pwrite(*fd, pattern_at(0), size, 0), size);
    assert_int_equal(sley_stream_from_fd(&s, fcntl(*fd, F_DUPFD_CLOEXEC, 3)), 0);
    return s;
}

static void file_is_copied_to_any_kind_of_stream(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct route r = route_open(open_piped_pair, kinds[i]);
        int fd;
        sley_stream *file = open_file(MIB(5) + 1, &fd);
        sley_future *consuming = consume(&r);
        assert_int_equal(sley_await(sley_copy_n(file, r.to, MIB(2) + 5, NULL)), MIB(2) + 5);
        assert_true(sent_from_files == 0 || sent_from_files == MIB(2) + 5);
        assert_int_equal(sley_await(sley_copy(file, r.to)), MIB(3) - 4);
        assert_consumed(&r, consuming, MIB(5) + 1);
        assert_int_equal(sent_from_files > MIB(4),
                         kinds[i] != open_framed_pair && kernel_can_copy());
        sley_stream_close(file);
        close(fd);
        route_close(&r);
    }
}

static void stream_is_copied_to_a_file(void **state)
{
    (void)state;
    static char content[MIB(2) + 1];
    struct route r = route_open(open_tcp_pair, open_piped_pair);
    int fd;
    sley_stream *file = open_file(0, &fd);
    sley_future *producing = produce(&r, MIB(2));
    assert_int_equal(sley_await(sley_copy(r.from, file)), MIB(2));
    assert_int_equal(pread(fd, content, sizeof content, 0), MIB(2));
    assert_true(pattern_matches(content, MIB(2), 0));
    assert_int_equal(join_and_release(producing), 0);
    sley_stream_close(file);
    close(fd);
    route_close(&r);
}

/* ---- Cancelling and failing ---- */

static void copies_that_are_cancelled_at_random_lose_no_byte(void **state)
{
    (void)state;
    const size_t size = FEWER_IF_SLOW(MIB(6));
    for (size_t i = 0; i < COUNT_OF(kinds) * COUNT_OF(kinds); i++) {
        struct route r = route_open(kinds[i % COUNT_OF(kinds)], kinds[i / COUNT_OF(kinds)]);
        sley_future *producing = produce(&r, size);
        sley_future *consuming = consume(&r);
        size_t total = 0;
        ssize_t result;
        do {
            size_t copied;
            result = sley_await(sley_timeout((sley_ns)random_below(SLEY_MS(2)),
                                             sley_copy_n(r.from, r.to, SIZE_MAX, &copied)));
            assert_true(result == -ETIMEDOUT || result == (ssize_t)copied);
            total += copied;
        } while (result < 0);
        assert_int_equal(total, size);
        assert_int_equal(join_and_release(producing), 0);
        assert_consumed(&r, consuming, size);
        route_close(&r);
    }
}

/* Reads the first MiB that comes out, so that the copy is in full flow, and then stalls. */
static sley_future *copy_until_stalled(struct route *r, size_t *copied)
{
    static char head[MIB(1)];
    sley_future *copying = sley_spawn(sley_copy_n(r->from, r->to, SIZE_MAX, copied));
    assert_int_equal(sley_await(sley_read_exact(r->consumer, head, sizeof head)), sizeof head);
    r->consumed = sizeof head;
    size_t before;
    do {
        before = *copied;
        assert_int_equal(sley_await(sley_sleep(SLEY_MS(20))), 0);
    } while (*copied != before);
    return copying;
}

static void cancelled_copy_tells_its_count_and_leaves_the_rest_readable(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct route r = route_open(kinds[i], kinds[i]);
        size_t copied;
        sley_future *producing = produce(&r, MIB(16));
        sley_future *copying = copy_until_stalled(&r, &copied);
        sley_future_cancel(copying);
        assert_int_equal(join_and_release(copying), -ECANCELED);
        assert_in_range(copied, MIB(1), MIB(12));
        assert_consumed(&r, consume(&r), copied);
        assert_rest_is_unread(&r, copied, MIB(16));
        assert_int_equal(join_and_release(producing), 0);
        route_close(&r);
    }
}

static void copy_to_a_reader_that_has_gone_fails_without_a_signal(void **state)
{
    (void)state;
    assert_true(!HAS_POSIX || signal(SIGPIPE, SIG_DFL) != SIG_ERR);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct route r = route_open(open_tcp_pair, kinds[i]);
        size_t copied;
        sley_future *producing = produce(&r, MIB(16));
        sley_future *copying = copy_until_stalled(&r, &copied);
        sley_stream_reset(r.consumer);
        assert_true(is_broken_connection(join_and_release(copying)));
        assert_true(is_broken_connection(sley_try_write(r.to, "x", 1)));
        assert_rest_is_unread(&r, copied, MIB(16));
        route_close(&r);
        (void)join_and_release(producing);
    }
}

static void reset_of_the_source_does_not_pass_for_its_end(void **state)
{
    (void)state;
    struct route r = route_open(open_tcp_pair, open_tcp_pair);
    size_t copied;
    sley_future *producing = produce(&r, MIB(16));
    sley_future *copying = copy_until_stalled(&r, &copied);
    sley_stream_reset(r.producer);
    sley_future *consuming = consume(&r);
    assert_int_equal(join_and_release(copying), -ECONNRESET);
    assert_consumed(&r, consuming, copied);
    assert_int_equal(join_and_release(producing), -ECONNABORTED);
    route_close(&r);
}

static void closing_either_stream_ends_the_copy(void **state)
{
    (void)state;
    for (int source = 0; source < 2; source++) {
        struct route r = route_open(open_tcp_pair, open_tcp_pair);
        size_t copied;
        sley_future *producing = produce(&r, MIB(16));
        sley_future *copying = copy_until_stalled(&r, &copied);
        close_stream(source ? &r.from : &r.to);
        sley_future *consuming = consume(&r);
        assert_int_equal(join_and_release(copying), -EBADF);
        close_stream(&r.to);
        assert_int_equal(join_and_release(consuming), 0);
        assert_int_equal(r.consumed, copied);
        route_close(&r);
        (void)join_and_release(producing);
    }
}

static void copy_has_its_source_to_itself(void **state)
{
    (void)state;
    struct route r = route_open(open_piped_pair, open_piped_pair);
    char byte;
    sley_future *copying = sley_spawn(sley_copy(r.from, r.to));
    assert_int_equal(sley_await(sley_read(r.from, &byte, 1)), -EBUSY);
    assert_logged_once("a copy has its input");
    assert_int_equal(sley_await(sley_copy(r.from, r.to)), -EBUSY);
    assert_logged_once("to itself");
    sley_future_cancel(copying);
    assert_int_equal(join_and_release(copying), -ECANCELED);
    send_text(r.producer, "free");
    assert_true(receives(r.from, "free"));
    route_close(&r);
}

static void copy_for_a_missing_or_closed_stream_fails(void **state)
{
    (void)state;
    struct route r = route_open(open_piped_pair, open_piped_pair);
    assert_int_equal(sley_await(sley_copy(NULL, r.to)), -EBADF);
    assert_int_equal(sley_await(sley_copy(r.from, NULL)), -EBADF);
    sley_op *late = sley_copy(r.from, r.to);
    sley_discard(sley_copy(r.from, r.to));
    route_close(&r);
    assert_int_equal(sley_await(late), -EBADF);
}

RUN_TESTS(cmocka_unit_test(any_kind_of_stream_is_copied_to_any_other),
          cmocka_unit_test(copy_goes_on_where_the_kernel_refuses_to_splice),
          cmocka_unit_test(buffered_input_and_earlier_writes_go_first),
          cmocka_unit_test(copy_stops_at_its_limit_and_leaves_the_rest),
          cmocka_unit_test(stream_copied_to_itself_echoes),
          cmocka_unit_test(quiet_copy_holds_no_pipe_and_still_passes_small_messages),
          cmocka_unit_test(file_is_copied_to_any_kind_of_stream),
          cmocka_unit_test(stream_is_copied_to_a_file),
          cmocka_unit_test(copies_that_are_cancelled_at_random_lose_no_byte),
          cmocka_unit_test(cancelled_copy_tells_its_count_and_leaves_the_rest_readable),
          cmocka_unit_test(copy_to_a_reader_that_has_gone_fails_without_a_signal),
          cmocka_unit_test(reset_of_the_source_does_not_pass_for_its_end),
          cmocka_unit_test(closing_either_stream_ends_the_copy),
          cmocka_unit_test(copy_has_its_source_to_itself),
          cmocka_unit_test(copy_for_a_missing_or_closed_stream_fails))
