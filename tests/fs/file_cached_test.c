/* The calls on files that the kernel's caches answer, which need no other thread. */
#include "support/refusal.h"
#include "support/scratch.h"

#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <unistd.h>

static sley_file_info info;

/* Gives whether the op had ended when its start returned. */
static bool ends_at_once(sley_op *op, ssize_t expected)
{
    sley_future *future = sley_spawn(op);
    bool at_once = sley_future_done(future, NULL);
    check_equal(join_and_release(future), expected);
    return at_once;
}

/* A look-up gives up if a mount or a rename, by any process, comes in its way. */
#define soon_ends_at_once(op, expected)                      \
    do {                                                     \
        int tries = 0;                                       \
        while (!ends_at_once(op, expected) && ++tries < 100) \
            continue;                                        \
        assert_in_range(tries, 0, 99);                       \
    } while (0)

/* Makes the file "a", and lets sley meet its file system. */
static void begin_with_a_cached_file(void)
{
    needs_the_real_world("cache");
    skip_if_emulated("changes the system calls");
    struct utsname kernel;
    struct statfs system;
    assert_int_equal(uname(&kernel) | statfs(".", &system), 0);
    char *rest;
    long major = strtol(kernel.release, &rest, 10), minor = strtol(rest + 1, NULL, 10);
    if (major * 100 + minor < 608)
        skip_because("it needs Linux 6.8");
    if (system.f_type != EXT4_SUPER_MAGIC && system.f_type != XFS_SUPER_MAGIC &&
        system.f_type != TMPFS_MAGIC)
        skip_because("it needs ext4, XFS or tmpfs");
    put_text("a", "text");
    assert_int_equal(utimensat(AT_FDCWD, "a", (struct timespec[]){{1, 0}, {1, 0}}, 0), 0);
    soon_ends_at_once(sley_path_stat("a", &info), 0);
}

static void stat_is_answered_at_once_and_is_never_stale(void **state)
{
    (void)state;
    begin_with_a_cached_file();
    size_t descriptors = open_descriptor_count();
    soon_ends_at_once(sley_path_stat("a", &info), 0);
    assert_int_equal(info.size, 4);
    put_text("b", "longer");
    assert_int_equal(rename("b", "a") | symlink("a", "link"), 0);
    soon_ends_at_once(sley_path_lstat("link", &info), 0);
    assert_true(S_ISLNK(info.mode));
    assert_int_equal(sley_await(sley_path_stat("link", &info)), 0);
    assert_true(S_ISREG(info.mode) && info.size == 6);
    assert_int_equal(unlink("a"), 0);
    assert_int_equal(sley_await(sley_path_stat("a", &info)), -ENOENT);
    assert_int_equal(info.size, 0);
    assert_int_equal(open_descriptor_count(), descriptors);
}

static void file_that_is_only_read_needs_no_thread(void **state)
{
    (void)state;
    begin_with_a_cached_file();
    bool opened_at_once = false;
    for (int tries = 0; tries < 100 && !opened_at_once; tries++) {
        sley_file *f;
        opened_at_once = ends_at_once(sley_file_open(&f, "a", O_RDONLY, 0), 0);
        assert_int_equal(fcntl(sley_file_fd(f), F_GETFD), FD_CLOEXEC);
        assert_false(fcntl(sley_file_fd(f), F_GETFL) & O_NONBLOCK);
        assert_true(ends_at_once(sley_file_stat(f, &info), 0));
        assert_int_equal(info.size, 4);
        assert_true(ends_at_once(sley_file_close(f), 0));
    }
    assert_true(opened_at_once);
}

static void what_may_wait_goes_to_a_thread(void **state)
{
    (void)state;
    begin_with_a_cached_file();
    sley_file *f;
    assert_false(ends_at_once(sley_file_open(&f, "a", O_RDWR, 0), 0));
    assert_false(ends_at_once(sley_file_close(f), 0));
    assert_false(ends_at_once(sley_file_open(&f, "a", O_RDONLY | O_CREAT, 0600), 0));
    assert_int_equal(unlink("a"), 0);
    assert_false(ends_at_once(sley_file_close(f), 0));
    put_text("new", "text");
    assert_int_equal(sley_await(sley_file_open(&f, "new", O_RDONLY, 0)), 0);
    assert_false(ends_at_once(sley_file_close(f), 0));
    assert_false(ends_at_once(sley_path_stat("never looked up", &info), -ENOENT));
    for (int i = 0; i < 3; i++) { /* These stand for any file system that is not known as local. */
        assert_false(ends_at_once(sley_path_stat("/proc/version", &info), 0));
        assert_false(ends_at_once(sley_file_open(&f, "/proc/version", O_RDONLY, 0), 0));
        assert_false(ends_at_once(sley_file_stat(f, &info), 0));
        assert_false(ends_at_once(sley_file_close(f), 0));
    }
}

static void link_is_not_followed_where_that_is_forbidden(void **state)
{
    (void)state;
    begin_with_a_cached_file();
    sley_file *f;
    assert_int_equal(symlink("a", "link"), 0);
    assert_int_equal(sley_await(sley_file_open(&f, "link", O_RDONLY | O_NOFOLLOW, 0)), -ELOOP);
}

/* Closing any ordinary descriptor of a file would drop them. */
static void stat_keeps_the_locks_of_the_process(void **state)
{
    (void)state;
    begin_with_a_cached_file();
    int fd = open("a", O_RDWR | O_CLOEXEC);
    struct flock lock = {.l_type = F_WRLCK};
    assert_int_equal(fcntl(fd, F_SETLK, &lock), 0);
    soon_ends_at_once(sley_path_stat("a", &info), 0);
    assert_int_equal(fcntl(fd, F_OFD_GETLK, &lock), 0);
    assert_int_equal(lock.l_type, F_WRLCK);
    close(fd);
}

static int run_with_openat2_refused(const char *arg)
{
    (void)arg;
    const int errors[] = {EPERM, ENOSYS};
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        sley_file *f;
        check(refuse_call(SYS_openat2, errors[i]));
        check_equal(sley_await(sley_path_stat("a", &info)), 0);
        check_equal(sley_await(sley_path_stat("missing", &info)), -ENOENT);
        check_equal(sley_await(sley_file_open(&f, "a", O_RDONLY, 0)), 0);
        check_equal(sley_await(sley_file_close(f)), 0);
    }
    return 0;
}

static void sandbox_that_refuses_the_look_up_changes_no_result(void **state)
{
    (void)state;
    begin_with_a_cached_file();
    assert_child_succeeds(run_with_openat2_refused, NULL);
}

RUN_TESTS(scratch_test(stat_is_answered_at_once_and_is_never_stale),
          scratch_test(file_that_is_only_read_needs_no_thread),
          scratch_test(what_may_wait_goes_to_a_thread),
          scratch_test(link_is_not_followed_where_that_is_forbidden),
          scratch_test(stat_keeps_the_locks_of_the_process),
          scratch_test(sandbox_that_refuses_the_look_up_changes_no_result))
