/* Signals, ends of children, changes to paths and results of file calls beat their timeouts if they
 * arrived in time, however many they are, and however late the loop gets to them. */
#include "support/refusal.h"
#include "support/scratch.h"
#include "support/tool.h"

#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* More than one call takes from the kernel, on either back end. */
enum { MANY = 300, CHILDREN = FEWER_IF_SLOW(40) };
#define LIMIT SLEY_MS(20)

static ssize_t results[MANY];

static void start_limited(size_t i, sley_op *op)
{
    start_into(&results[i], sley_timeout(LIMIT, op));
}

/* The loop has not run since the ops started, and does not until every limit has passed. */
static void stall_and_expect(size_t count, ssize_t expected)
{
    block_for(2 * LIMIT);
    sley_run();
    size_t right = 0;
    for (size_t i = 0; i < count; i++)
        right += results[i] == expected;
    check_equal(right, count);
}

static void signals_beat_their_timeouts(void **state)
{
    (void)state;
    sley_signals *sets[MANY];
    for (size_t i = 0; i < MANY; i++) {
        assert_int_equal(sley_signals_create(&sets[i], &(int){SIGTERM}, 1), 0);
        start_limited(i, sley_signals_wait(sets[i]));
    }
    assert_int_equal(raise(SIGTERM), 0);
    stall_and_expect(MANY, SIGTERM);
    for (size_t i = 0; i < MANY; i++)
        sley_signals_destroy(sets[i]);
}

static void changes_beat_their_timeouts(void **state)
{
    (void)state;
    static sley_change seen[MANY];
    sley_changes *c;
    assert_int_equal(sley_changes_open(&c), 0);
    assert_true(sley_changes_add(c, ".") > 0);
    for (size_t i = 0; i < MANY; i++) {
        char name[64];
        start_limited(i, sley_changes_wait(c, &seen[i]));
        (void)snprintf(name, sizeof name, "%060zu", i);
        assert_int_equal(mkdir(name, 0700), 0);
    }
    stall_and_expect(MANY, 0);
    sley_changes_close(c);
}

/* Each child ends when its input does. */
static int wait_for_children(const char *without_pidfd)
{
    int input[2];
    if (*without_pidfd && !refuse_call(SYS_pidfd_open, ENOSYS))
        return EXIT_SKIPPED;
    check_equal(pipe2(input, O_CLOEXEC), 0);
    sley_process_options options = {.input = {SLEY_STDIO_FD, .fd = input[0]}};
    pid_t pids[CHILDREN];
    for (size_t i = 0; i < CHILDREN; i++) {
        sley_process *p;
        check_equal(sley_process_spawn(&p, TOOL("cat"), &options), 0);
        pids[i] = sley_process_pid(p);
        /* This limit passes before a wait that has no pidfd first checks on its child. */
        start_into(&results[i], sley_timeout(1, sley_process_wait(p)));
        sley_process_release(p);
    }
    close(input[0]);
    close(input[1]);
    for (size_t i = 0; i < CHILDREN; i++)
        await_end_of(pids[i]);
    stall_and_expect(CHILDREN, 0);
    return 0;
}

static void children_beat_their_timeouts(void **state)
{
    (void)state;
    assert_int_equal(wait_for_children(""), 0);
}

static void children_beat_their_timeouts_without_a_pidfd(void **state)
{
    (void)state;
    struct child child;
    run_in_child(&child, wait_for_children, "yes");
    if (child.exit_code == EXIT_SKIPPED)
        skip_because("there is no seccomp");
    assert_string_equal(child.output, "");
    assert_int_equal(child.exit_code, 0);
}

/* Once they are, each call that they have made has also been reported to the loop. */
static bool file_threads_are_asleep(void)
{
    glob_t threads;
    bool asleep = true;
    assert_int_equal(glob("/proc/self/task/*/stat", 0, NULL, &threads), 0);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char text[64] = "";
        int fd = open(threads.gl_pathv[i], O_RDONLY | O_CLOEXEC);
        const char *name =
            read(fd, text, sizeof text - 1) > 0 ? strstr(text, "(sley-files) ") : NULL;
        asleep = asleep && (!name || name[strlen("(sley-files) ")] == 'S');
        close(fd);
    }
    globfree(&threads);
    return asleep;
}

static void finished_opens_beat_their_timeouts(void **state)
{
    (void)state;
    static sley_file *files[MANY];
    put_text("a", "text");
    size_t before = open_descriptor_count();
    for (size_t i = 0; i < MANY; i++)
        start_limited(i, sley_file_open(&files[i], "a", O_RDONLY, 0));
    while (open_descriptor_count() < before + MANY || !file_threads_are_asleep())
        block_for(SLEY_MS(1));
    stall_and_expect(MANY, 0);
    for (size_t i = 0; i < MANY; i++)
        sley_discard(sley_file_close(files[i]));
}

/* On tmpfs, most kernels leave each read to another thread. */
static void finished_reads_of_streams_beat_their_timeouts(void **state)
{
    (void)state;
    static char got[MANY];
    sley_stream *streams[MANY];
    for (size_t i = 0; i < MANY; i++) {
        int fd = temporary_file();
        assert_int_equal(pwrite(fd, "x", 1, 0), 1);
        assert_int_equal(sley_stream_from_fd(&streams[i], fd), 0);
        start_limited(i, sley_read(streams[i], &got[i], 1));
    }
    /* An await that ends at once hands the reads over, and runs no tick. */
    assert_int_equal(sley_await(sley_all_of_n(NULL, 0)), 0);
    for (size_t i = 0; i < MANY; i++)
        while (lseek(sley_stream_fd(streams[i]), 0, SEEK_CUR) == 0)
            block_for(SLEY_MS(1));
    while (!file_threads_are_asleep())
        block_for(SLEY_MS(1));
    stall_and_expect(MANY, 1);
    for (size_t i = 0; i < MANY; i++)
        sley_stream_close(streams[i]);
}

RUN_TESTS(cmocka_unit_test(signals_beat_their_timeouts), scratch_test(changes_beat_their_timeouts),
          cmocka_unit_test(children_beat_their_timeouts),
          cmocka_unit_test(children_beat_their_timeouts_without_a_pidfd),
          scratch_test(finished_opens_beat_their_timeouts),
          cmocka_unit_test(finished_reads_of_streams_beat_their_timeouts))
