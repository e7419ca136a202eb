/* Open files, paths and directories. */
#include "support/scratch.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static char buffer[MIB(4)];

static sley_file *opened(const char *path, int flags)
{
    sley_file *f;
    check_equal(sley_await(sley_file_open(&f, path, flags, 0600)), 0);
    return f;
}

static void close_file(sley_file *f) { check_equal(sley_await(sley_file_close(f)), 0); }

/* Cancels the op as soon as it has started, or a tick later. */
static ssize_t start_and_cancel(sley_op *op)
{
    sley_future *future = sley_spawn(op);
    if (random_below(2))
        sley_poll();
    sley_future_cancel(future);
    return join_and_release(future);
}

static void what_is_written_at_an_offset_is_read_there(void **state)
{
    (void)state;
    sley_file *f = opened("a", O_RDWR | O_CREAT);
    assert_int_equal(sley_await(sley_file_write(f, "world", 5, 6)), 5);
    assert_int_equal(sley_await(sley_file_write(f, "hello", 5, 0)), 5);
    assert_int_equal(sley_await(sley_file_write(f, NULL, 0, 99)), 0);
    assert_int_equal(sley_await(sley_file_sync(f)), 0);
    assert_int_equal(sley_await(sley_file_read(f, buffer, 64, 0)), 11);
    assert_memory_equal(buffer, "hello\0world", 11);
    assert_int_equal(sley_await(sley_file_read(f, buffer, 64, 11)), 0);
    assert_int_equal(sley_await(sley_file_truncate(f, 4)), 0);
    assert_string_equal(text_of("a"), "hell");
    assert_int_equal(fcntl(sley_file_fd(f), F_GETFD), FD_CLOEXEC);
    assert_false(fcntl(sley_file_fd(f), F_GETFL) & O_NONBLOCK);
    close_file(f);
}

static void reads_are_whole_whatever_the_page_cache_holds(void **state)
{
    (void)state;
    put_file("a", pattern_at(0), MIB(3));
    sley_file *f = opened("a", O_RDONLY);
    for (int i = 0; i < 100; i++) {
        if (i % 5 == 0)
            make_cold("a");
        size_t offset = random_below(MIB(3)), size = 1 + random_below(KIB(4) << random_below(10));
        size_t expected = size < MIB(3) - offset ? size : MIB(3) - offset;
        assert_int_equal(sley_await(sley_file_read(f, buffer, size, (int64_t)offset)), expected);
        assert_true(pattern_matches(buffer, expected, offset));
    }
    close_file(f);
}

static void file_that_the_kernel_makes_up_is_read_to_its_end(void **state)
{
    (void)state;
    sley_file *f = opened("/proc/self/status", O_RDONLY);
    assert_true(sley_await(sley_file_read(f, buffer, KIB(64), 0)) > 100);
    assert_memory_equal(buffer, "Name:", 5);
    close_file(f);
}

static void more_writes_at_once_than_any_queue_holds_all_arrive(void **state)
{
    (void)state;
    static sley_op *writes[3000];
    sley_file *f = opened("a", O_WRONLY | O_CREAT);
    for (size_t i = 0; i < COUNT_OF(writes); i++)
        writes[i] = sley_file_write(f, pattern_at(100 * i), 100, (int64_t)(100 * i));
    assert_int_equal(sley_await(sley_all_of_n(writes, COUNT_OF(writes))), 0);
    assert_true(holds_pattern("a", 100 * COUNT_OF(writes)));
    close_file(f);
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    sley_file *f = (sley_file *)buffer;
    sley_file_info info;
    assert_int_equal(sley_await(sley_file_open(&f, "missing", O_RDONLY, 0)), -ENOENT);
    assert_null(f);
    assert_int_equal(sley_await(sley_file_open(&f, "", O_RDONLY, 0)), -ENOENT);
    assert_int_equal(sley_await(sley_file_open(&f, NULL, O_RDONLY, 0)), -EINVAL);
    assert_int_equal(sley_await(sley_file_read(NULL, buffer, 1, 0)), -EBADF);
    assert_int_equal(sley_await(sley_file_stat(NULL, &info)), -EBADF);
    assert_int_equal(sley_await(sley_path_rename("a", NULL)), -EINVAL);
    assert_int_equal(sley_await(sley_file_close(NULL)), 0);
    f = opened(".", O_RDONLY);
    assert_int_equal(sley_await(sley_file_read(f, buffer, 1, -1)), -EINVAL);
    assert_int_equal(sley_await(sley_file_read(f, buffer, 2, INT64_MAX)), -EINVAL);
    assert_int_equal(sley_await(sley_file_read(f, buffer, 1, 0)), -EISDIR);
    assert_int_equal(sley_await(sley_file_write(f, "x", 1, 0)), -EBADF);
    assert_int_equal(sley_await(sley_file_sync(f)), 0);
    close_file(f);
}

static void pipe_is_refused_without_waiting_for_its_other_end(void **state)
{
    (void)state;
    sley_file *f;
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_int_equal(sley_await(sley_file_open(&f, "pipe", O_RDONLY, 0)), -ESPIPE);
    assert_int_equal(sley_await(sley_file_open(&f, "pipe", O_WRONLY, 0)), -ESPIPE);
    assert_int_equal(log_take("not a file"), 2);
}

static void cancelled_open_gives_the_file_or_leaves_nothing(void **state)
{
    (void)state;
    sley_file *f;
    put_text("a", "text");
    for (int i = 0; i < FEWER_IF_SLOW(10000); i++) {
        ssize_t result = start_and_cancel(sley_file_open(&f, "a", i % 4 ? O_RDWR : O_RDONLY, 0));
        assert_int_equal(result, f ? 0 : -ECANCELED);
        close_file(f);
    }
    for (int i = 0; i < 200; i++) {
        ssize_t result = start_and_cancel(sley_file_open(&f, "b", O_WRONLY | O_CREAT, 0600));
        assert_int_equal(result, unlink("b") == 0 ? 0 : -ECANCELED);
        assert_int_equal(result == 0, f != NULL);
        close_file(f);
    }
}

static void cancelled_write_is_all_or_nothing_and_lets_go_of_its_buffer(void **state)
{
    (void)state;
    for (int i = 0; i < 30; i++) {
        sley_file *f = opened("a", O_WRONLY | O_CREAT);
        memcpy(buffer, pattern_at(0), MIB(1));
        ssize_t result = start_and_cancel(sley_file_write(f, buffer, MIB(1), 0));
        memset(buffer, 0, MIB(1));
        close_file(f);
        assert_true(result == MIB(1) || result == -ECANCELED);
        assert_true(holds_pattern("a", result < 0 ? 0 : MIB(1)));
        unlink("a");
    }
}

static void close_lets_started_ops_finish_and_fails_the_others(void **state)
{
    (void)state;
    sley_file *f = opened("a", O_RDWR | O_CREAT);
    sley_future *started = sley_spawn(sley_file_write(f, pattern_at(0), MIB(2), 0));
    sley_op *late = sley_file_read(f, buffer, 1, 0);
    close_file(f);
    assert_int_equal(sley_await(late), -EBADF);
    assert_int_equal(join_and_release(started), MIB(2));
    assert_true(holds_pattern("a", MIB(2)));
}

static ssize_t close_when_cancelled(void *f)
{
    check_equal(sley_await(sley_sleep(AGES)), -ECANCELED);
    return sley_await(sley_file_close(f));
}

static void close_happens_even_if_cancelled_or_discarded(void **state)
{
    (void)state;
    size_t before = open_descriptor_count();
    assert_int_equal(park_then_cancel(sley_task(close_when_cancelled, opened(".", O_RDONLY))), 0);
    assert_int_equal(start_and_cancel(sley_file_close(opened(".", O_RDONLY))), 0);
    sley_discard(sley_file_close(opened(".", O_RDONLY)));
    assert_int_equal(open_descriptor_count(), before);
}

static void *read_on_this_thread(void *f)
{
    char piece[100];
    for (size_t offset = 0; offset < KIB(50); offset += sizeof piece) {
        check_equal(sley_await(sley_file_read(f, piece, sizeof piece, (int64_t)offset)), 100);
        check(pattern_matches(piece, sizeof piece, offset));
    }
    check_equal(sley_await(sley_file_sync(f)), 0);
    return NULL;
}

static void threads_share_a_file(void **state)
{
    (void)state;
    put_file("a", pattern_at(0), KIB(64));
    sley_file *f = opened("a", O_RDONLY);
    pthread_t other = thread_start(read_on_this_thread, f);
    read_on_this_thread(f);
    thread_join(other);
    close_file(f);
}

static int write_past_the_size_limit(const char *path)
{
    limit_file_size(KIB(8));
    sley_file *f = opened(path, O_WRONLY | O_CREAT);
    check_equal(sley_await(sley_file_write(f, buffer, KIB(9), 0)), -EFBIG);
    check_equal(sley_await(sley_file_truncate(f, KIB(9))), -EFBIG);
    close_file(f);
    return 0;
}

static void full_disk_and_size_limit_fail_the_write_without_a_signal(void **state)
{
    (void)state;
    sley_file *f = opened("/dev/full", O_WRONLY);
    assert_int_equal(sley_await(sley_file_write(f, "x", 1, 0)), -ENOSPC);
    close_file(f);
    assert_child_succeeds(write_past_the_size_limit, "a");
}

static void file_is_closed_in_a_forked_child_and_stays_open_here(void **state)
{
    (void)state;
    put_text("a", "text");
    sley_file *f = opened("a", O_RDONLY);
    int fd = sley_file_fd(f), status;
    pid_t pid = fork();
    if (pid == 0)
        _exit(fcntl(fd, F_GETFD) >= 0 || sley_file_fd(f) != -EBADF);
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
    assert_int_equal(sley_await(sley_file_read(f, buffer, 9, 0)), 4);
    close_file(f);
}

static void stat_describes_files_paths_and_links(void **state)
{
    (void)state;
    sley_file_info of_file, of_path;
    struct stat known;
    put_text("a", "12345");
    assert_int_equal(utimensat(AT_FDCWD, "a", (struct timespec[]){{1, 0}, {2, 0}}, 0), 0);
    assert_int_equal(symlink("a", "link") | stat("a", &known), 0);
    sley_file *f = opened("a", O_RDONLY);
    assert_int_equal(sley_await(sley_file_stat(f, &of_file)), 0);
    close_file(f);
    assert_int_equal(of_file.size, 5);
    assert_int_equal(of_file.modified, SLEY_S(2));
    assert_int_equal(of_file.mode, known.st_mode);
    assert_int_equal(of_file.device, known.st_dev);
    assert_int_equal(sley_await(sley_path_stat("link", &of_path)), 0);
    assert_int_equal(of_path.inode, known.st_ino);
    assert_int_equal(sley_await(sley_path_lstat("link", &of_path)), 0);
    assert_true(S_ISLNK(of_path.mode));
    assert_int_equal(sley_await(sley_path_stat("", &of_path)), -ENOENT);
    assert_int_equal(of_path.mode, 0);
}

static void entries_are_made_renamed_and_removed(void **state)
{
    (void)state;
    char path[] = "d";
    sley_op *make = sley_dir_make(path, 0700);
    path[0] = 'x';
    assert_int_equal(sley_await(make), 0);
    assert_int_equal(sley_await(sley_dir_make("d", 0700)), -EEXIST);
    assert_int_equal(sley_await(sley_dir_make("p/q", 0700)), -ENOENT);
    assert_int_equal(sley_await(sley_dir_make_all("p//q/r/", 0700)), 0);
    assert_int_equal(sley_await(sley_dir_make_all("p/q/r", 0700)), 0);
    put_text("p/q/r/new", "new");
    put_text("d/old", "old");
    assert_int_equal(sley_await(sley_dir_make_all("d/old", 0700)), -EEXIST);
    assert_int_equal(sley_await(sley_path_rename("p/q/r/new", "d/old")), 0);
    assert_string_equal(text_of("d/old"), "new");
    assert_int_equal(sley_await(sley_path_remove("d")), -ENOTEMPTY);
    assert_int_equal(sley_await(sley_path_remove("d/old")), 0);
    assert_int_equal(sley_await(sley_path_remove("d")), 0);
    assert_int_equal(sley_await(sley_path_remove("d")), -ENOENT);
}

static void listing_is_sorted_and_complete(void **state)
{
    (void)state;
    sley_dir_entry *entries;
    char name[32];
    const char *odd_character = HAS_POSIX ? "\n" : "\x7f"; /* Windows allows no newline. */
    assert_int_equal(sley_await(sley_dir_list(&entries, ".")), 0);
    assert_null(entries[0].name);
    free(entries);
    for (int i = 999; i >= 0; i--) {
        snprintf(name, sizeof name, "f \xc3\xa9%s%03d", odd_character, i);
        put_text(name, "");
    }
    assert_int_equal(mkdir(".hidden", 0700), 0);
    assert_int_equal(sley_await(sley_dir_list(&entries, ".")), 1001);
    assert_string_equal(entries[0].name, ".hidden");
    assert_int_equal(entries[0].type, S_IFDIR);
    for (int i = 0; i < 1000; i++) {
        snprintf(name, sizeof name, "f \xc3\xa9%s%03d", odd_character, i);
        assert_string_equal(entries[i + 1].name, name);
        assert_int_equal(entries[i + 1].type, S_IFREG);
    }
    free(entries);
    assert_int_equal(sley_await(sley_dir_list(&entries, name)), -ENOTDIR);
    assert_null(entries);
    for (int i = 0; i < 20; i++) {
        ssize_t result = start_and_cancel(sley_dir_list(&entries, "."));
        assert_int_equal(result, entries ? 1001 : -ECANCELED);
        free(entries);
    }
}

static sley_ns cpu_time(clockid_t clock)
{
    struct timespec now;
    assert_int_equal(clock_gettime(clock, &now), 0);
    return SLEY_S(now.tv_sec) + now.tv_nsec;
}

/* Small writes leave many pages for the last close to free. */
static void make_large(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT, 0600);
    for (int i = 0; i < 4096; i++)
        assert_int_equal(write(fd, buffer, KIB(4)), KIB(4));
    close(fd);
}

static void removed_file_is_freed_on_another_thread(void **state)
{
    (void)state;
    needs_the_real_world("thread");
    skip_if_emulated("takes more time than the kernel");
    enum { BY_OP, BY_DISCARD, AS_STREAM, WAYS };
    for (int way = 0; way < WAYS; way++) {
        bool elsewhere = false;
        for (int tries = 0; tries < 5 && !elsewhere; tries++) { /* The first starts a thread. */
            make_large("a");
            sley_stream *s = NULL;
            sley_file *f = way == AS_STREAM ? NULL : opened("a", O_RDONLY);
            if (!f)
                assert_int_equal(sley_await(sley_file_open_stream(&s, "a", O_RDONLY, 0)), 0);
            assert_int_equal(unlink("a"), 0);
            sley_ns all = process_cpu_time(), own = cpu_time(CLOCK_THREAD_CPUTIME_ID);
            if (way == BY_OP)
                close_file(f);
            else
                sley_discard(sley_file_close(f));
            sley_stream_close(s);
            sley_run();
            own = cpu_time(CLOCK_THREAD_CPUTIME_ID) - own;
            block_for(SLEY_MS(10)); /* A thread's time is added up when it stops running. */
            elsewhere = 4 * own < process_cpu_time() - all;
        }
        assert_true(elsewhere);
    }
}

static void simulated_read_goes_one_way_whatever_the_page_cache_holds(void **state)
{
    (void)state;
    put_text("a", "text");
    assert_int_equal(sley_loop_close(), 0);
    assert_int_equal(sley_loop_open(&(sley_loop_options){.backend = "sim"}), 0);
    sley_file *f = opened("a", O_RDONLY);
    ssize_t result = PENDING;
    assert_int_equal(sley_start(sley_into(&result, sley_file_read(f, buffer, 4, 0))), 0);
    assert_int_not_equal(result, 4); /* Only a read from the cache could have ended by now. */
    sley_run();
    assert_int_equal(result, 4);
    close_file(f);
}

static void open_waits_for_the_holder_of_a_lease(void **state)
{
    (void)state;
    needs_the_real_world("signal");
    put_text("a", "text");
    int holder = open("a", O_RDONLY | O_CLOEXEC);
    if (fcntl(holder, F_SETLEASE, F_RDLCK) < 0) {
        close(holder);
        skip_because("the file system gives no leases");
    }
    sley_signals *breaks;
    sley_file *f;
    assert_int_equal(sley_signals_create(&breaks, &(int){SIGIO}, 1), 0);
    sley_future *opening = sley_spawn(sley_file_open(&f, "a", O_WRONLY, 0));
    assert_int_equal(sley_await(sley_signals_wait(breaks)), SIGIO);
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(20), sley_join(opening))), -ETIMEDOUT);
    close(holder);
    assert_int_equal(join_and_release(opening), 0);
    close_file(f);
    sley_signals_destroy(breaks);
}

RUN_TESTS(scratch_test(what_is_written_at_an_offset_is_read_there),
          scratch_test(reads_are_whole_whatever_the_page_cache_holds),
          scratch_test(file_that_the_kernel_makes_up_is_read_to_its_end),
          scratch_test(more_writes_at_once_than_any_queue_holds_all_arrive),
          scratch_test(bad_arguments_are_refused),
          scratch_test(pipe_is_refused_without_waiting_for_its_other_end),
          scratch_test(open_waits_for_the_holder_of_a_lease),
          scratch_test(cancelled_open_gives_the_file_or_leaves_nothing),
          scratch_test(cancelled_write_is_all_or_nothing_and_lets_go_of_its_buffer),
          scratch_test(close_lets_started_ops_finish_and_fails_the_others),
          scratch_test(close_happens_even_if_cancelled_or_discarded),
          scratch_test(removed_file_is_freed_on_another_thread),
          scratch_test(simulated_read_goes_one_way_whatever_the_page_cache_holds),
          scratch_test(threads_share_a_file),
          scratch_test(full_disk_and_size_limit_fail_the_write_without_a_signal),
          scratch_test(file_is_closed_in_a_forked_child_and_stays_open_here),
          scratch_test(stat_describes_files_paths_and_links),
          scratch_test(entries_are_made_renamed_and_removed),
          scratch_test(listing_is_sorted_and_complete))
