/* Rows for descriptors, signals, changes to files and child processes. */
#include "driver.h"

#include "support/scratch.h"
#include "support/streams.h"
#include "support/tool.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

static struct scene {
    int fds[2];
    sley_signals *signals;
    sley_semaphore semaphore;
    sley_change change;
    sley_process *process;
    sley_capture capture;
    char output[16];
} s;

/* ---- Readiness ---- */

static void open_pipe(void) { check_equal(pipe2(s.fds, O_CLOEXEC), 0); }
static void put_byte(void) { check_equal(write(s.fds[1], "x", 1), 1); }
MAKER(make_fd_wait, sley_fd_wait(s.fds[0], POLLIN))

/* With the reading end closed, a request that the kernel still held would keep the pipe open. */
static void audit_fd_wait(ssize_t result)
{
    (void)took_effect(result, POLLIN);
    check_equal(sley_await(make_fd_wait()), POLLIN);
    close(s.fds[0]);
    check(sley_await(sley_fd_wait(s.fds[1], POLLERR)) & POLLERR);
    close(s.fds[1]);
}

/* ---- Signals ---- */

static atomic_int passed_by;

static void note_signal(int signo) { passed_by += signo != 0; }

static void open_handler(void)
{
    passed_by = 0;
    check_equal(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note_signal}, NULL), 0);
}

static void open_set(void)
{
    open_handler();
    check_equal(sley_signals_create(&s.signals, &(int){SIGUSR1}, 1), 0);
}

static void raise_signal(void) { check_equal(raise(SIGUSR1), 0); }
MAKER(make_signal, sley_signal(SIGUSR1))
MAKER(make_signals_wait, sley_signals_wait(s.signals))

/* The signal has gone to the op or to the earlier handler, which is back in place. */
static void audit_signal(ssize_t result)
{
    raise_signal();
    check_equal(passed_by, 2 - took_effect(result, SIGUSR1));
}

static void open_guarded(void)
{
    passed_by = 0;
    s.semaphore = (sley_semaphore){0};
    check_equal(sigaction(SIGTERM, &(struct sigaction){.sa_handler = note_signal}, NULL), 0);
}

static void add_unit(void) { sley_semaphore_release(&s.semaphore, 1); }
MAKER(make_until_signal, sley_until_signal(sley_semaphore_acquire(&s.semaphore, 1)))

static void audit_until_signal(ssize_t result)
{
    check_equal(sley_semaphore_try_acquire(&s.semaphore, 1), !took_effect(result, 0));
    check(raise(SIGTERM) == 0 && passed_by == 1);
    check(signal(SIGTERM, SIG_DFL) == note_signal);
}

static void audit_signals_wait(ssize_t result)
{
    if (!took_effect(result, SIGUSR1))
        check_equal(sley_await(make_signals_wait()), SIGUSR1);
    check_equal(sley_await(sley_timeout(0, make_signals_wait())), -ETIMEDOUT);
    check_equal(passed_by, 0);
    sley_signals_destroy(s.signals);
}

/* ---- Changes. The kernel is slow to close a set, so the trials share one. ---- */

static sley_changes *changes;

static void open_changes(void)
{
    s.change = (sley_change){0};
    if (!changes)
        check(sley_changes_open(&changes) == 0 && sley_changes_add(changes, ".") > 0);
}

static void make_folder(void) { check_equal(mkdir("new", 0700), 0); }
MAKER(make_changes_wait, sley_changes_wait(changes, LEND(s.change)))

static void audit_changes(ssize_t result)
{
    if (!took_effect(result, 0) && check_equal(s.change.kind, 0))
        check_equal(sley_await(sley_changes_wait(changes, &s.change)), 0);
    check_equal(s.change.kind, SLEY_CHANGE_CREATED);
    check_equal(rmdir("new"), 0);
    check_equal(sley_await(sley_changes_wait(changes, &s.change)), 0);
    check_equal(s.change.kind, SLEY_CHANGE_REMOVED);
}

static int tear_down(void **state)
{
    sley_changes_close(changes);
    changes = NULL;
    return scratch_leave(state);
}

/* ---- Processes ---- */

static void open_child(void)
{
    open_pipe();
    sley_process_options options = {.input = {SLEY_STDIO_FD, .fd = s.fds[0]}};
    check_equal(sley_process_spawn(&s.process, TOOL("cat"), &options), 0);
    close(s.fds[0]);
}

static void end_input(void) { close(s.fds[1]); }
MAKER(make_process_wait, sley_process_wait(s.process))

static void audit_process_wait(ssize_t result)
{
    (void)took_effect(result, 0);
    check_equal(sley_await(make_process_wait()), 0);
    sley_process_release(s.process);
    check(!has_children());
}

static void open_capture(void) { s = (struct scene){0}; }

static sley_op *make_process_run(void)
{
    s.capture = (sley_capture){.data = LEND(s.output), .capacity = sizeof s.output};
    sley_run_options options = {
        .input = lend_bytes("text", 4), .input_size = 4, .output = LEND(s.capture)};
    return sley_process_run(TOOL("cat"), &options);
}

static void audit_process_run(ssize_t result)
{
    check(!took_effect(result, 0) || s.capture.size == 4);
    check(strlen(s.output) == s.capture.size && memcmp(s.output, "text", s.capture.size) == 0);
    check(!has_children());
}

static const struct row rows[] = {
    ROW(sley_fd_wait, "", open_pipe, make_fd_wait, put_byte, audit_fd_wait, ANY_THREAD),
    ROW(sley_signal, "", open_handler, make_signal, raise_signal, audit_signal, EDGE),
    ROW(sley_until_signal, "", open_guarded, make_until_signal, add_unit, audit_until_signal,
        ANY_THREAD),
    ROW(sley_signals_wait, "", open_set, make_signals_wait, raise_signal, audit_signals_wait,
        EXCLUSIVE),
    ROW(sley_changes_wait, "", open_changes, make_changes_wait, make_folder, audit_changes,
        EXCLUSIVE),
    ROW(sley_process_wait, "", open_child, make_process_wait, end_input, audit_process_wait,
        ANY_THREAD, 5),
    ROW(sley_process_run, "", open_capture, make_process_run, NULL, audit_process_run,
        ANY_THREAD | WORKS, 3),
};

RUN_ROWS(rows, scratch_enter, tear_down)
