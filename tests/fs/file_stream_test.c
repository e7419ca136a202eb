/* Files as streams: what only a file has to show. */
#include "support/scratch.h"
#include "support/streams.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NEW = O_WRONLY | O_CREAT };

static sley_stream *opened(const char *path, int flags)
{
    sley_stream *s;
    check_equal(sley_await(sley_file_open_stream(&s, path, flags, 0600)), 0);
    return s;
}

static sley_stream *sharing(int fd)
{
    sley_stream *s;
    check_equal(sley_stream_from_fd(&s, fcntl(fd, F_DUPFD_CLOEXEC, 3)), 0);
    return s;
}

static ssize_t sometimes_cancelled(sley_op *op)
{
    if (random_below(3))
        return random_below(2) ? sley_await(op) : run_in_task(op);
    sley_future *future = sley_spawn(op);
    if (random_below(2))
        sley_poll();
    sley_future_cancel(future);
    return join_and_release(future);
}

static size_t random_size(void) { return 1 + random_below((size_t)1 << random_below(20)); }

static void random_writes_reads_and_cancels_give_the_same_bytes_back(void **state)
{
    (void)state;
    static char buffer[MIB(1)];
    size_t size = 0, offset = 0;
    sley_stream *s = opened("a", NEW);
    while (size < MIB(12)) {
        size_t count = random_size();
        ssize_t result = sometimes_cancelled(sley_write(s, pattern_at(size), count));
        assert_true(result == (ssize_t)count || result == -ECANCELED);
        size += result < 0 ? 0 : count;
    }
    assert_int_equal(sley_await(sley_flush(s)), 0);
    assert_true(holds_pattern("a", size));
    sley_stream_close(s);
    s = opened("a", O_RDONLY);
    while (offset < size) {
        if (random_below(10) == 0)
            make_cold("a");
        size_t count = random_size();
        bool exact = random_below(2) && count <= size - offset;
        ssize_t result =
            sometimes_cancelled((exact ? sley_read_exact : sley_read)(s, buffer, count));
        if (result == -ECANCELED)
            continue;
        assert_in_range(result, exact ? count : 1, count);
        assert_true(pattern_matches(buffer, (size_t)result, offset));
        offset += (size_t)result;
    }
    assert_int_equal(read_end(s), 0);
    sley_stream_close(s);
}

/* An exact read gathers what is cached in place, and may then meet a gap in the cache or a cancel.
 */
static void large_exact_reads_lose_nothing_where_the_cache_has_gaps(void **state)
{
    (void)state;
    static char got[MIB(3)];
    put_file("a", pattern_at(0), sizeof got);
    int fd = open("a", O_RDONLY);
    stop_reading_ahead(fd);
    for (int round = 0; round < 12; round++) {
        make_cold("a");
        assert_true(pread(fd, got, random_below(sizeof got), 0) >= 0);
        sley_stream *s;
        assert_int_equal(sley_await(sley_file_open_stream(&s, "a", O_RDONLY, 0)), 0);
        for (size_t at = 0; at < sizeof got;) {
            size_t size = 1 + random_below(sizeof got - at);
            sley_future *reading = sley_spawn(sley_read_exact(s, got, size));
            if (random_below(2))
                sley_future_cancel(reading);
            ssize_t result = join_and_release(reading);
            if (result != -ECANCELED) {
                assert_int_equal(result, size);
                assert_true(pattern_matches(got, size, at));
                at += size;
            }
            memset(got, 0, size);
        }
        assert_int_equal(sley_await(sley_read_exact(s, got, sizeof got)), 0);
        sley_stream_close(s);
    }
    close(fd);
}

/* Gives whether the read ended without a turn of the loop. */
static bool reads_at_once(sley_op *(*read_of)(sley_stream *s, void *buf, size_t n))
{
    static char got[KIB(512)];
    sley_stream *s = opened("a", O_RDONLY);
    sley_future *reading = sley_spawn(read_of(s, got, sizeof got));
    ssize_t count = 0;
    bool at_once = sley_future_done(reading, &count) && count == sizeof got;
    count = join_and_release(reading);
    assert_in_range(count, 1, sizeof got);
    assert_true(pattern_matches(got, (size_t)count, 0));
    sley_stream_close(s);
    return at_once;
}

static void large_exact_read_of_a_cached_file_takes_one_step(void **state)
{
    (void)state;
    put_file("a", pattern_at(0), KIB(512));
    if (!reads_at_once(sley_read))
        skip_because("this file system cannot read without waiting");
    assert_true(reads_at_once(sley_read_exact));
}

static void null_device_takes_everything_and_gives_the_end(void **state)
{
    (void)state;
    int fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    sley_stream *s = sharing(fd);
    assert_int_equal(sley_await(sley_write(s, pattern_at(0), MIB(2))), MIB(2));
    assert_int_equal(read_end(s), 0);
    sley_stream_close(s);
    close(fd);
}

static void close_gives_unread_input_back_to_whoever_shares_the_offset(void **state)
{
    (void)state;
    char line[16];
    put_text("a", "zero\none\ntwo\n");
    int fd = open("a", O_RDONLY | O_CLOEXEC);
    assert_int_equal(read(fd, line, 5), 5);
    sley_stream *s = sharing(fd);
    assert_int_equal(sley_await(read_line(s, line, sizeof line)), 4);
    assert_memory_equal(line, "one\n", 4);
    sley_stream_close(s);
    assert_int_equal(read(fd, line, sizeof line), 4);
    assert_memory_equal(line, "two\n", 4);
    close(fd);
}

static void read_that_a_close_or_reset_interrupts_takes_nothing(void **state)
{
    (void)state;
    char byte;
    put_file("a", pattern_at(0), KIB(256));
    int fd = open("a", O_RDONLY | O_CLOEXEC);
    for (int i = 0; i < 40; i++) {
        make_cold("a");
        int64_t before = lseek(fd, 0, SEEK_CUR);
        sley_stream *s = sharing(fd);
        sley_future *reading = sley_spawn(sley_read(s, &byte, 1));
        if (i & 1)
            sley_poll();
        if (i & 2)
            sley_stream_reset(s);
        sley_stream_close(s);
        ssize_t result = join_and_release(reading);
        sley_run();
        assert_int_equal(lseek(fd, 0, SEEK_CUR), before + (result == 1));
    }
    close(fd);
}

static int exit_amid_a_large_read(const char *number)
{
    static char got[MIB(3)];
    sley_stream *s = sharing((int)strtol(number, NULL, 10));
    return sley_start(sley_read_exact(s, got, sizeof got));
}

static void large_read_that_a_close_or_exit_interrupts_takes_nothing(void **state)
{
    (void)state;
    static char got[MIB(3)];
    put_file("a", pattern_at(0), sizeof got);
    int fd = open("a", O_RDONLY);
    for (int reset = 0; reset < 2; reset++) {
        sley_stream *s = sharing(fd);
        sley_future *reading = sley_spawn(sley_read_exact(s, got, sizeof got));
        if (reset)
            sley_stream_reset(s);
        sley_stream_close(s);
        assert_true(join_and_release(reading) < 0);
        sley_run();
        assert_int_equal(lseek(fd, 0, SEEK_CUR), 0);
    }
    char number[16];
    (void)snprintf(number, sizeof number, "%d", fd);
    assert_child_succeeds(exit_amid_a_large_read, number);
    assert_int_equal(lseek(fd, 0, SEEK_CUR), 0);
    close(fd);
}

static void streams_that_share_an_offset_do_not_overwrite_each_other(void **state)
{
    (void)state;
    int fd = open("a", NEW | O_CLOEXEC, 0600);
    sley_stream *one = sharing(fd), *two = sharing(fd);
    for (int i = 0; i < 500; i++)
        assert_int_equal(sley_await(sley_all_ok(write_text(one, "1\n"), write_text(two, "2\n"),
                                                sley_flush(one), sley_flush(two))),
                         0);
    assert_int_equal(strlen(text_of("a")), 2000);
    sley_stream_close(one);
    sley_stream_close(two);
    close(fd);
}

static void appending_follows_other_writers(void **state)
{
    (void)state;
    sley_stream *s = opened("a", NEW | O_APPEND);
    put_text("a", "theirs ");
    assert_int_equal(sley_await(write_text(s, "ours")), 4);
    assert_string_equal(text_of("a"), "theirs ours");
    sley_stream_close(s);
}

/* Leaves one send under way, and more behind it. */
static sley_stream *with_unsent_output(const char *path)
{
    sley_stream *s = opened(path, NEW);
    check_equal(sley_try_write(s, pattern_at(0), KIB(30)), KIB(30));
    sley_poll();
    ssize_t result = sley_try_write(s, pattern_at(KIB(30)), KIB(30));
    check(result == KIB(30) || result == -ENOSPC);
    return s;
}

static void output_is_written_after_a_close_of_the_stream_or_its_loop(void **state)
{
    (void)state;
    sley_stream_close(with_unsent_output("a"));
    sley_run();
    assert_true(holds_pattern("a", KIB(60)));
    sley_stream *s = with_unsent_output("b");
    assert_int_equal(sley_loop_close(), 0);
    assert_true(holds_pattern("b", KIB(60)));
    sley_stream_close(s);
}

static int exit_with_open_stream(const char *path)
{
    static sley_stream *volatile kept; /* So that it is no leak. */
    kept = with_unsent_output(path);
    return !kept;
}

static int exit_with_closed_stream(const char *path)
{
    sley_stream_close(with_unsent_output(path));
    return 0;
}

static void output_is_written_at_exit(void **state)
{
    (void)state;
    assert_child_succeeds(exit_with_open_stream, "a");
    assert_true(holds_pattern("a", KIB(60)));
    assert_child_succeeds(exit_with_closed_stream, "b");
    assert_true(holds_pattern("b", KIB(60)));
}

#if ON_GLIBC
static bool awaits_after_exit;

static void await_again(int status, void *arg)
{
    (void)arg;
    _exit(status || sley_await(sley_sleep(SLEY_MS(20))) != 0);
}

/* A handler that a destructor registers runs after every destructor, sley's included. */
__attribute__((destructor)) static void come_back_after_sley(void)
{
    if (awaits_after_exit)
        on_exit(await_again, NULL);
}

static int exit_and_await(const char *path)
{
    awaits_after_exit = true;
    return exit_with_open_stream(path);
}
#endif

static void write_that_exit_has_finished_does_not_end_again_in_a_later_await(void **state)
{
    (void)state;
#if ON_GLIBC
    assert_child_succeeds(exit_and_await, "a");
    assert_true(holds_pattern("a", KIB(60)));
#else
    skip_because("only glibc runs an exit handler after the destructors");
#endif
}

static void full_disk_fails_the_op_that_waits_or_else_is_logged(void **state)
{
    (void)state;
    sley_stream *s = opened("/dev/full", O_WRONLY);
    assert_int_equal(run_in_task(sley_sequence(write_text(s, "text"), sley_flush(s))), -ENOSPC);
    assert_int_equal(sley_await(write_text(s, "more")), -ENOSPC);
    sley_stream_close(s);
    s = opened("/dev/full", O_WRONLY);
    assert_int_equal(sley_await(sley_write(s, pattern_at(0), KIB(100))), -ENOSPC);
    sley_stream_close(s);
    assert_int_equal(log_take(""), 0);
    s = opened("/dev/full", O_WRONLY);
    assert_int_equal(sley_try_write(s, "text", 4), 4);
    sley_stream_close(s);
    sley_run();
    assert_logged_once("lost 4 bytes");
}

static int exit_past_the_size_limit(const char *path)
{
    limit_file_size(KIB(50));
    return exit_with_open_stream(path);
}

static void failure_at_exit_is_logged_and_raises_no_signal(void **state)
{
    (void)state;
    struct child child;
    run_in_child(&child, exit_past_the_size_limit, "a");
    assert_int_equal(child.exit_code, 0);
    assert_non_null(strstr(child.output, "lost 10240 bytes"));
    run_in_child(&child, exit_with_closed_stream, "/dev/full");
    assert_non_null(strstr(child.output, "No space left"));
}

static void *write_and_close(void *s)
{
    check_equal(run_in_task(write_text(s, "there")), 5);
    sley_stream_close(s);
    return NULL;
}

static void stream_moves_to_another_thread(void **state)
{
    (void)state;
    sley_stream *s = opened("a", NEW);
    assert_int_equal(sley_try_write(s, "here ", 5), 5);
    assert_int_equal(sley_await(sley_stream_unbind(s)), 0);
    thread_join(thread_start(write_and_close, s));
    assert_string_equal(text_of("a"), "here there");
}

/* Any mix of reads and writes, some cancelled, acts on one offset as system calls would. */
static void read_and_write_in_turns(int fd)
{
    enum { SIZE = 400000, MOST = 3000 };
    static char model[SIZE], got[SIZE];
    memcpy(model, pattern_at(0), SIZE);
    assert_int_equal(pwrite(fd, model, SIZE, 0), SIZE);
    sley_stream *s = sharing(fd);
    for (size_t offset = 0; offset < SIZE - MOST;) {
        size_t count = 1 + random_below(MOST);
        bool writes = random_below(2);
        random_fill(got, count);
        ssize_t result = writes && random_below(2)
                             ? sley_try_write(s, got, count)
                             : sometimes_cancelled(writes ? sley_write(s, got, count)
                                                          : sley_read_exact(s, got, count));
        if (result == -ECANCELED || result == -EAGAIN)
            continue;
        assert_int_equal(result, count);
        if (writes)
            memcpy(model + offset, got, count);
        assert_memory_equal(got, model + offset, count);
        offset += count;
    }
    sley_stream_close(s);
    sley_run();
    assert_int_equal(pread(fd, got, SIZE, 0), SIZE);
    assert_memory_equal(got, model, SIZE);
    close(fd);
}

static void reads_and_writes_share_one_offset(void **state)
{
    (void)state;
    read_and_write_in_turns(open("a", O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    read_and_write_in_turns(temporary_file()); /* Its reads go to the pool. */
}

static void write_after_a_short_read_at_the_end_keeps_the_rest_readable(void **state)
{
    (void)state;
    put_text("a", "one two");
    sley_stream *s = opened("a", O_RDWR);
    assert_int_equal(sley_await(sley_read_exact(s, (char[8]){0}, 8)), -ENODATA);
    send_text(s, "ONE");
    assert_true(receives(s, " two"));
    assert_string_equal(text_of("a"), "ONE two");
    sley_stream_close(s);
}

static atomic_int watched_fd = -1;
static atomic_long closing_thread;

int own_close(int fd) __asm__("close");
int own_close(int fd)
{
    /* Only the first close counts, since the number is soon used again. */
    if (atomic_compare_exchange_strong(&watched_fd, &(int){fd}, -1))
        closing_thread = syscall(SYS_gettid);
    return (int)syscall(SYS_close, fd);
}

/* The close can write the file out, to a disk or to a file server. */
static void written_file_is_closed_on_another_thread(void **state)
{
    (void)state;
    needs_the_real_world("thread");
    sley_stream *s = opened("a", NEW);
    send_text(s, "text");
    watched_fd = sley_stream_fd(s);
    sley_stream_close(s);
    sley_run();
    assert_true(closing_thread != 0 && closing_thread != syscall(SYS_gettid));
}

RUN_TESTS(scratch_test(random_writes_reads_and_cancels_give_the_same_bytes_back),
          scratch_test(large_exact_reads_lose_nothing_where_the_cache_has_gaps),
          scratch_test(large_exact_read_of_a_cached_file_takes_one_step),
          scratch_test(null_device_takes_everything_and_gives_the_end),
          scratch_test(close_gives_unread_input_back_to_whoever_shares_the_offset),
          scratch_test(read_that_a_close_or_reset_interrupts_takes_nothing),
          scratch_test(large_read_that_a_close_or_exit_interrupts_takes_nothing),
          scratch_test(streams_that_share_an_offset_do_not_overwrite_each_other),
          scratch_test(appending_follows_other_writers),
          scratch_test(output_is_written_after_a_close_of_the_stream_or_its_loop),
          scratch_test(output_is_written_at_exit),
          scratch_test(write_that_exit_has_finished_does_not_end_again_in_a_later_await),
          scratch_test(full_disk_fails_the_op_that_waits_or_else_is_logged),
          scratch_test(failure_at_exit_is_logged_and_raises_no_signal),
          scratch_test(reads_and_writes_share_one_offset),
          scratch_test(write_after_a_short_read_at_the_end_keeps_the_rest_readable),
          scratch_test(written_file_is_closed_on_another_thread),
          scratch_test(stream_moves_to_another_thread))
