/* Watching paths for changes. */
#include "support/scratch.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static sley_changes *watching(const char *path)
{
    sley_changes *c;
    assert_int_equal(sley_changes_open(&c), 0);
    assert_true(sley_changes_add(c, path) > 0);
    return c;
}

static sley_change assert_next(sley_changes *c, sley_change_kind kind, const char *name)
{
    sley_change change;
    assert_int_equal(sley_await(sley_changes_wait(c, &change)), 0);
    assert_int_equal(change.kind, kind);
    assert_string_equal(change.name, name);
    return change;
}

static void life_of_an_entry_is_reported_in_order(void **state)
{
    (void)state;
    sley_changes *c = watching(".");
    put_text("a", "text");
    assert_int_equal(chmod("a", 0600), 0);
    assert_int_equal(rename("a", "b"), 0);
    assert_int_equal(unlink("b"), 0);
    assert_int_equal(mkdir("d", 0700), 0);
    assert_false(assert_next(c, SLEY_CHANGE_CREATED, "a").is_dir);
    assert_next(c, SLEY_CHANGE_MODIFIED, "a");
    assert_next(c, SLEY_CHANGE_WRITTEN, "a");
    assert_next(c, SLEY_CHANGE_ATTRIBUTES, "a");
    uint32_t pair = assert_next(c, SLEY_CHANGE_MOVED_FROM, "a").rename;
    assert_int_not_equal(pair, 0);
    assert_int_equal(assert_next(c, SLEY_CHANGE_MOVED_TO, "b").rename, pair);
    assert_next(c, SLEY_CHANGE_REMOVED, "b");
    assert_true(assert_next(c, SLEY_CHANGE_CREATED, "d").is_dir);
    sley_changes_close(c);
}

/* Systems differ in how often they report one write. */
static sley_change next_but_writes(sley_changes *c, sley_change_kind kind, const char *name)
{
    sley_change change;
    do
        assert_int_equal(sley_await(sley_changes_wait(c, &change)), 0);
    while (change.kind == SLEY_CHANGE_MODIFIED || change.kind == SLEY_CHANGE_WRITTEN ||
           change.kind == SLEY_CHANGE_ATTRIBUTES);
    assert_int_equal(change.kind, kind);
    assert_string_equal(change.name, name);
    return change;
}

static void names_come_and_go_in_order_until_the_watch_is_removed(void **state)
{
    (void)state;
    sley_changes *c = watching(".");
    int watch = sley_changes_add(c, ".");
    put_text("é", "text");
    assert_false(next_but_writes(c, SLEY_CHANGE_CREATED, "é").is_dir);
    assert_int_equal(unlink("é"), 0);
    next_but_writes(c, SLEY_CHANGE_REMOVED, "é");
    assert_int_equal(mkdir("d", 0700), 0);
    assert_true(next_but_writes(c, SLEY_CHANGE_CREATED, "d").is_dir);
    assert_int_equal(rename("d", "e"), 0);
    uint32_t pair = next_but_writes(c, SLEY_CHANGE_MOVED_FROM, "d").rename;
    assert_true(pair != 0 && next_but_writes(c, SLEY_CHANGE_MOVED_TO, "e").rename == pair);
    assert_int_equal(sley_changes_remove(c, watch), 0);
    assert_int_equal(next_but_writes(c, SLEY_CHANGE_ENDED, "").watch, watch);
    assert_int_equal(sley_changes_remove(c, watch), -EINVAL);
    sley_changes_close(c);
}

static void watch_of_a_file_sees_that_file_alone_and_ends_with_it(void **state)
{
    (void)state;
    put_text("a", "");
    sley_changes *c = watching("a");
    put_text("other", "text");
    put_text("a", "text");
    assert_next(c, SLEY_CHANGE_MODIFIED, "");
    assert_int_equal(unlink("a"), 0);
    next_but_writes(c, SLEY_CHANGE_REMOVED, "");
    assert_next(c, SLEY_CHANGE_ENDED, "");
    sley_changes_close(c);
}

static void longest_name_arrives_whole(void **state)
{
    (void)state;
    char name[256];
    snprintf(name, sizeof name, "%0255d", 7);
    sley_changes *c = watching(".");
    assert_int_equal(mkdir(name, 0700), 0);
    assert_next(c, SLEY_CHANGE_CREATED, name);
    sley_changes_close(c);
}

static void watch_ends_when_it_is_removed_or_its_path_goes(void **state)
{
    (void)state;
    assert_int_equal(mkdir("d", 0700) | mkdir("e", 0700), 0);
    sley_changes *c = watching("d");
    int second = sley_changes_add(c, "e");
    assert_int_equal(sley_changes_add(c, "missing"), -ENOENT);
    assert_int_equal(rmdir("d"), 0);
    assert_int_not_equal(assert_next(c, SLEY_CHANGE_REMOVED, "").watch, second);
    assert_next(c, SLEY_CHANGE_ENDED, "");
    assert_int_equal(sley_changes_remove(c, second), 0);
    assert_int_equal(assert_next(c, SLEY_CHANGE_ENDED, "").watch, second);
    assert_int_equal(sley_changes_remove(c, second), -EINVAL);
    sley_changes_close(c);
}

static void only_the_winning_wait_takes_a_change(void **state)
{
    (void)state;
    sley_change first, second;
    sley_changes *c = watching(".");
    assert_int_equal(park_then_cancel(sley_changes_wait(c, &first)), -ECANCELED);
    sley_future *race =
        sley_spawn(sley_any_of(sley_changes_wait(c, &first), sley_changes_wait(c, &second)));
    assert_int_equal(mkdir("a", 0700), 0);
    assert_int_equal(mkdir("b", 0700), 0);
    assert_int_equal(join_and_release(race), 0);
    assert_string_equal(first.name, "a");
    assert_next(c, SLEY_CHANGE_CREATED, "b");
    sley_future *waiting = sley_spawn(sley_changes_wait(c, &first));
    sley_changes_close(c);
    assert_int_equal(join_and_release(waiting), -EBADF);
}

static void overflow_is_reported_and_watching_goes_on(void **state)
{
    (void)state;
    long limit = strtol(text_of("/proc/sys/fs/inotify/max_queued_events"), NULL, 10);
    if (limit > 1000000)
        skip_because("the queue of changes is too long to fill");
    put_text("a", "");
    put_text("b", "");
    sley_changes *c = watching(".");
    for (long i = 0; i <= limit; i++)
        assert_int_equal(chmod(i % 2 ? "b" : "a", 0600), 0);
    for (long i = 0; i < limit; i++)
        assert_next(c, SLEY_CHANGE_ATTRIBUTES, i % 2 ? "b" : "a");
    assert_int_equal(assert_next(c, SLEY_CHANGE_OVERFLOW, "").watch, -1);
    assert_int_equal(unlink("a"), 0);
    assert_next(c, SLEY_CHANGE_REMOVED, "a");
    sley_changes_close(c);
}

static long times_blocked(void)
{
    struct rusage usage;
    assert_int_equal(getrusage(RUSAGE_THREAD, &usage), 0);
    return usage.ru_nvcsw;
}

/* A close in place sleeps every time. Starting a thread may too, now and then. */
static void closing_does_not_put_the_thread_to_sleep(void **state)
{
    (void)state;
    enum { ROUNDS = 12 };
    skip_if_emulated("sleeps for reasons of its own");
    int sleepy = 0;
    for (int round = 0; round < ROUNDS; round++) {
        sley_change change;
        sley_changes *c = watching(".");
        if (round % 2)
            assert_int_equal(park_then_cancel(sley_changes_wait(c, &change)), -ECANCELED);
        long before = times_blocked();
        sley_changes_close(c);
        sleepy += times_blocked() != before;
        sley_run();
    }
    assert_in_range(sleepy, 0, ROUNDS / 2 - 1);
}

static void closed_sets_do_not_pile_up(void **state)
{
    (void)state;
    size_t before = open_descriptor_count();
    for (int i = 0; i < 200; i++) {
        sley_changes_close(watching("."));
        assert_in_range(open_descriptor_count(), before, before + 16);
    }
}

/* The kernel cannot close sets as fast as this opens them. */
static void set_that_follows_many_closed_ones_opens_at_once_and_is_empty(void **state)
{
    (void)state;
    enum { ROUNDS = 600 };
    skip_if_emulated("sleeps for reasons of its own");
    put_text("a", "");
    int sleepy = 0;
    for (int round = 0; round < ROUNDS; round++) {
        sley_changes *c;
        sley_change change;
        long before = times_blocked();
        assert_int_equal(sley_changes_open(&c), 0);
        sleepy += times_blocked() != before;
        assert_int_equal(chmod("a", 0600), 0);
        sley_op *ready = sley_all_of_n(NULL, 0);
        assert_int_equal(sley_await(sley_any_of(sley_changes_wait(c, &change), ready)), 1);
        assert_true(sley_changes_add(c, "a") > 0);
        assert_int_equal(chmod("a", 0400), 0);
        sley_changes_close(c);
    }
    assert_in_range(sleepy, 0, ROUNDS / 40);
}

static int reopen_with_one_descriptor_free(const char *arg)
{
    sley_changes *c;
    check_equal(sley_changes_open(&c), 0);
    int lowest_free = dup(STDERR_FILENO);
    close(lowest_free);
    struct rlimit limit;
    check_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    check_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free, limit.rlim_max}), 0);
    for (int i = 0; i < 20; i++) {
        check(sley_changes_add(c, arg) > 0);
        sley_changes_close(c);
        check_equal(sley_changes_open(&c), 0);
    }
    check_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    sley_changes_close(c);
    return 0;
}

static void closed_set_makes_room_for_the_next_at_once(void **state)
{
    (void)state;
    assert_child_succeeds(reopen_with_one_descriptor_free, ".");
}

RUN_TESTS(scratch_test(life_of_an_entry_is_reported_in_order),
          scratch_test(names_come_and_go_in_order_until_the_watch_is_removed),
          scratch_test(watch_of_a_file_sees_that_file_alone_and_ends_with_it),
          scratch_test(longest_name_arrives_whole),
          scratch_test(watch_ends_when_it_is_removed_or_its_path_goes),
          scratch_test(only_the_winning_wait_takes_a_change),
          scratch_test(closing_does_not_put_the_thread_to_sleep),
          scratch_test(closed_sets_do_not_pile_up),
          scratch_test(set_that_follows_many_closed_ones_opens_at_once_and_is_empty),
          scratch_test(closed_set_makes_room_for_the_next_at_once),
          scratch_test(overflow_is_reported_and_watching_goes_on))
