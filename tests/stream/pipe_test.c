/* Streams and listeners made of open descriptors: pipes, terminals, and the standard three. */
#include "support/conformance/conformance.h"
#include "support/net.h"
#include "support/refusal.h"
#include "support/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <termios.h>
#include <unistd.h>

/* ---- Stand-ins for the C library's calls, to act as a poorer system ---- */

static bool kernel_is_old, proc_is_missing;
static int refusals;

ssize_t own_pwritev2(int fd, const struct iovec *parts, int count, off_t offset,
                     int flags) __asm__("pwritev2");
ssize_t own_pwritev2(int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
    if (!kernel_is_old)
        return syscall(SYS_pwritev2, fd, parts, count, offset, 0L, flags);
    refusals++;
    errno = EOPNOTSUPP;
    return -1;
}

/* Nothing here creates a file, so there is no mode to pass on. */
int own_open(const char *path, int flags, ...) __asm__("open");
int own_open(const char *path, int flags, ...)
{
    bool missing = proc_is_missing && strstr(path, "/proc/");
    refusals += missing;
    return openat(AT_FDCWD, missing ? "" : path, flags);
}

/* What _FORTIFY_SOURCE makes of an open() whose flags are not constant. */
int own_checked_open(const char *path, int flags) __asm__("__open_2");
int own_checked_open(const char *path, int flags) { return own_open(path, flags); }

/* ---- Descriptors of each kind ---- */

/* Both block. What is written to `write` can be read from `read`. */
struct ends {
    int read, write;
};

static struct ends ends_open(const char *kind)
{
    int fds[2] = {-1, -1};
    if (strstr(kind, "pipe")) {
        check_equal(pipe2(fds, O_CLOEXEC), 0);
    } else if (strstr(kind, "unix")) {
        check_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds), 0);
    } else if (strstr(kind, "tcp")) {
        struct port port = listening_port(LOOPBACK4);
        fds[1] = raw_connect(port.address);
        fds[0] = raw_accept(port.fd);
        close(port.fd);
    } else {
        struct terminal t = terminal_open(true);
        return strstr(kind, "master") ? (struct ends){t.master, t.device}
                                      : (struct ends){t.device, t.master};
    }
    return (struct ends){fds[0], fds[1]};
}

static const char *const kinds[] = {"pipe", "unix", "tcp", "terminal", "master"};

/* Windows has no terminal whose other side a test could hold. */
enum { KINDS = HAS_POSIX ? COUNT_OF(kinds) : COUNT_OF(kinds) - 2 };

static sley_stream *adopt(int fd)
{
    sley_stream *s = NULL;
    check_equal(sley_stream_from_fd(&s, fd), 0);
    return s;
}

static void put(int fd, const char *text)
{
    check_equal(write(fd, text, strlen(text)), strlen(text));
}

static bool gives(int fd, const char *text)
{
    char buf[64];
    raw_wait(fd, POLLIN);
    return check_equal(read(fd, buf, sizeof buf), strlen(text)) &&
           check(memcmp(buf, text, strlen(text)) == 0);
}

static bool blocks(int fd) { return !(fcntl(fd, F_GETFL) & O_NONBLOCK); }

/* In a child: makes `fd` the standard descriptor `number`. */
static int redirect(int fd, int number)
{
    check_equal(dup2(fd, number), number);
    close(fd);
    return number;
}

/* Runs `fn` in a child for each kind, with and without /proc. */
static void assert_children_succeed(child_fn *fn)
{
    for (size_t i = 0; i < 2 * (size_t)KINDS; i++) {
        char kind[32];
        (void)snprintf(kind, sizeof kind, "%s%s", kinds[i / 2], i % 2 ? " bare" : "");
        assert_child_succeeds(fn, kind);
    }
}

/* ---- Sharing ---- */

static void leave_later_input_to_the_next_reader(struct ends e, int fd)
{
    char buf[8];
    sley_stream *s = adopt(fd);
    put(e.write, "first");
    check(receives(s, "first"));
    check_equal(sley_await(sley_timeout(SLEY_MS(2), sley_read(s, buf, sizeof buf))), -ETIMEDOUT);
    put(e.write, "later");
    raw_wait(e.read, POLLIN);
    let_input_arrive();
    check(gives(e.read, "later"));
    put(e.write, "unread");
    sley_stream_close(s);
    sley_run();
    check(gives(e.read, "unread"));
    put(e.write, "alive");
    check(gives(e.read, "alive"));
}

static void shared_descriptor_is_read_only_while_a_read_waits(void **state)
{
    (void)state;
    for (size_t i = 0; i < KINDS; i++) {
        struct ends e = ends_open(kinds[i]);
        leave_later_input_to_the_next_reader(e, dup(e.read));
        assert_true(blocks(e.read) || strcmp(kinds[i], "master") == 0);
        close(e.read);
        close(e.write);
    }
}

static int time_out_on_standard_input(const char *kind)
{
    proc_is_missing = strstr(kind, "bare");
    struct ends e = ends_open(kind);
    e.read = redirect(e.read, STDIN_FILENO);
    leave_later_input_to_the_next_reader(e, STDIN_FILENO);
    check(blocks(STDIN_FILENO));
    check_equal(fcntl(STDIN_FILENO, F_GETFD), 0);
    static char buf[8];
    check_equal(sley_start(sley_read(adopt(STDIN_FILENO), buf, sizeof buf)), 0);
    sley_poll();
    return 0;
}

static void idle_standard_input_keeps_its_flags_its_input_and_nobody_from_exiting(void **state)
{
    (void)state;
    assert_children_succeed(time_out_on_standard_input);
}

static int fill_standard_output(const char *kind)
{
    static char received[MIB(1)];
    proc_is_missing = strstr(kind, "bare");
    struct ends e = ends_open(kind);
    sley_stream *out = adopt(redirect(e.write, STDOUT_FILENO));
    sley_stream *in = adopt(e.read);
    /* One thread serves both ends, so a write that blocked would never end. */
    check_equal(sley_await(sley_all_ok(sley_write(out, pattern_at(0), sizeof received),
                                       sley_read_exact(in, received, sizeof received))),
                0);
    check(pattern_matches(received, sizeof received, 0));
    check(blocks(STDOUT_FILENO));
    check(refusals != 0 || strcmp(kind, "pipe bare") != 0 || !HAS_POSIX);
    sley_stream_close(out);
    put(STDOUT_FILENO, "still open");
    check(receives(in, "still open"));
    sley_stream_close(in);
    return 0;
}

static void full_standard_output_does_not_block_the_loop(void **state)
{
    (void)state;
    assert_children_succeed(fill_standard_output);
}

static int shut_standard_output_down(const char *kind)
{
    struct ends e = ends_open(kind);
    sley_stream *out = adopt(redirect(e.write, STDOUT_FILENO));
    check_equal(sley_await(sley_stream_shutdown(out)), 0);
    check(gives(e.read, ""));
    check(fcntl(STDOUT_FILENO, F_GETFD) >= 0);
    sley_stream_close(out);
    return 0;
}

static int shut_former_standard_output_down(const char *kind)
{
    struct ends former = ends_open(kind);
    struct ends present = ends_open(kind);
    sley_stream *out = adopt(redirect(former.write, STDOUT_FILENO));
    (void)redirect(present.write, STDOUT_FILENO);
    check_equal(sley_await(sley_stream_shutdown(out)), 0);
    check(gives(former.read, ""));
    put(STDOUT_FILENO, "untouched");
    check(gives(present.read, "untouched"));
    sley_stream_close(out);
    return 0;
}

static void shutdown_leaves_a_standard_output_that_was_redirected_since(void **state)
{
    (void)state;
    assert_child_succeeds(shut_former_standard_output_down, "pipe");
}

static void shutdown_ends_standard_output_and_keeps_its_number_taken(void **state)
{
    (void)state;
    assert_child_succeeds(shut_standard_output_down, "pipe");
    assert_child_succeeds(shut_standard_output_down, "unix");
}

static int read_standard_input_from(const char *source)
{
    int fd = *source == '/' ? open(source, O_RDONLY) : temporary_file();
    size_t size = *source == '/' ? 0 : KIB(200);
    if (size != 0)
        check_equal(pwrite(fd, pattern_at(0), size, 0), size);
    sley_stream *in = adopt(redirect(fd, STDIN_FILENO));
    size_t offset = 0;
    check_equal(read_pattern_to_end(in, &offset), 0);
    check_equal(offset, size);
    sley_stream_close(in);
    return check(blocks(STDIN_FILENO)) ? 0 : 1;
}

static void standard_input_may_be_a_file_or_the_null_device(void **state)
{
    (void)state;
    assert_child_succeeds(read_standard_input_from, "file");
    assert_child_succeeds(read_standard_input_from, "/dev/null");
}

static void connection_that_is_shared_outlives_its_stream(void **state)
{
    struct connection *c = *state;
    int heir = dup(sley_stream_fd(c->stream));
    sley_stream_share(c->stream);
    send_text(c->stream, "mine");
    assert_true(raw_receives(c->peer, "mine"));
    close_stream(&c->stream);
    put(heir, "yours");
    assert_true(raw_receives(c->peer, "yours"));
    close(heir);
}

/* ---- Closing and exiting ---- */

enum { BACKLOG_SIZE = 100000 };

static int write_and_exit(const char *how)
{
    int fd = (int)strtol(how, NULL, 10);
    static sley_stream *volatile out; /* It may stay open, and is then no leak. */
    out = adopt(fd);
    for (size_t at = 0; at < BACKLOG_SIZE; at += 1000)
        check_equal(sley_try_write(out, pattern_at(at), 1000), 1000);
    if (strstr(how, "close"))
        sley_stream_close(out);
    if (strstr(how, "loop"))
        sley_loop_close();
    return 0;
}

static void close_and_exit_wait_for_a_slow_reader(void **state)
{
    (void)state;
    const char *const ways[] = {"exit", "close", "loop", "close loop"};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        struct ends e = ends_open("pipe");
        int inherited = dup(e.write);
        char how[32];
        (void)snprintf(how, sizeof how, "%d %s", inherited, ways[i]);
        struct child child;
        child_start(&child, write_and_exit, how);
        close(inherited);
        close(e.write);
        raw_wait(e.read, POLLIN);
        block_for(SLEY_MS(30));
        sley_stream *in = adopt(e.read);
        size_t size = 0;
        assert_int_equal(read_pattern_to_end(in, &size), 0);
        assert_int_equal(size, BACKLOG_SIZE);
        sley_stream_close(in);
        child_wait(&child);
        assert_int_equal(child.exit_code, 0);
    }
}

static int exit_as_own_reader(const char *unused)
{
    (void)unused;
    static sley_stream *reader, *writer;
    check_equal(sley_pipe(&reader, &writer), 0);
    send_text(writer, "x");
    check(receives(reader, "x"));
    (void)write_until_stalled(writer);
    return 0;
}

static void exit_does_not_wait_for_a_reader_in_the_same_process(void **state)
{
    (void)state;
    assert_child_succeeds(exit_as_own_reader, NULL);
}

static int reset_and_exit(const char *fd)
{
    sley_stream *out = adopt((int)strtol(fd, NULL, 10));
    (void)write_until_stalled(out);
    sley_stream_reset(out);
    sley_stream_close(out);
    return 0;
}

static void exit_does_not_wait_for_the_reader_of_a_pipe_that_was_reset(void **state)
{
    (void)state;
    struct ends e = ends_open("pipe");
    int inherited = dup(e.write);
    char fd[16];
    (void)snprintf(fd, sizeof fd, "%d", inherited);
    assert_child_succeeds(reset_and_exit, fd);
    close(inherited);
    close(e.write);
    close(e.read);
}

/* ---- SIGPIPE ---- */

static void write_to_broken_pipe(void)
{
    struct ends e = ends_open("pipe");
    sley_stream *s = adopt(e.write);
    close(e.read);
    check_equal(sley_await(write_text(s, "nobody")), -EPIPE);
    sley_stream_close(s);
}

static bool sigpipe_is_pending(void)
{
    sigset_t set;
    return sigpending(&set) == 0 && sigismember(&set, SIGPIPE);
}

static int break_pipes(const char *age)
{
    kernel_is_old = *age == 'o';
    if (kernel_is_old && !ON_GLIBC) /* musl may have no pwritev2 to stand in for. */
        check(refuse_call(SYS_pwritev2, EOPNOTSUPP));
    check(signal(SIGPIPE, SIG_DFL) != SIG_ERR);
    write_to_broken_pipe();
    sigset_t set, before;
    sigemptyset(&set);
    sigaddset(&set, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &set, &before);
    check(!sigismember(&before, SIGPIPE));
    write_to_broken_pipe();
    check(!sigpipe_is_pending());
    check_equal(raise(SIGPIPE), 0);
    write_to_broken_pipe();
    check(sigpipe_is_pending());
    check(refusals == kernel_is_old || !ON_GLIBC);
    return 0;
}

static void broken_pipe_raises_no_signal_and_takes_none_away(void **state)
{
    (void)state;
    assert_child_succeeds(break_pipes, "new");
    assert_child_succeeds(break_pipes, "old");
}

/* ---- Particular kinds ---- */

static void named_pipe_whose_writer_has_left_ends(void **state)
{
    (void)state;
    char folder[] = "/tmp/sley-pipe-XXXXXX";
    char path[64];
    (void)snprintf(path, sizeof path, "%s/fifo", mkdtemp(folder));
    assert_int_equal(mkfifo(path, 0600), 0);
    int writer = open(path, O_RDWR);
    int reader = open(path, O_RDONLY);
    put(writer, "left");
    close(writer);
    sley_stream *s = adopt(reader);
    assert_int_equal(unlink(path) + rmdir(folder), 0);
    assert_true(receives(s, "left"));
    assert_int_equal(read_end(s), 0);
    sley_stream_close(s);
}

static void wrong_end_of_a_pipe_fails_at_once(void **state)
{
    (void)state;
    sley_stream *reader, *writer;
    sley_addr addr;
    assert_int_equal(sley_pipe(&reader, &writer), 0);
    if (!sley_sim_seed())
        assert_int_equal(fcntl(sley_stream_fd(reader), F_GETFD), FD_CLOEXEC);
    assert_int_equal(sley_stream_peer_addr(reader, &addr), -ENOTSOCK);
    assert_int_equal(read_end(writer), -EBADF);
    assert_int_equal(sley_await(write_text(reader, "x")), -EBADF);
    sley_stream_close(reader);
    sley_stream_close(writer);
}

static void terminal_gives_lines_and_ends_at_control_d(void **state)
{
    (void)state;
    struct terminal t = terminal_open(false);
    sley_stream *s = adopt(t.device);
    assert_true(isatty(sley_stream_fd(s)));
    put(t.master, "tyo\177po\n\004");
    assert_true(receives(s, "typo\n"));
    assert_int_equal(read_end(s), 0);
    sley_stream_close(s);
    close(t.master);
}

static void empty_terminal_that_never_waits_has_not_ended(void **state)
{
    (void)state;
    static char buf[KIB(64)];
    struct terminal t = terminal_open(true);
    struct termios modes;
    assert_int_equal(tcgetattr(t.device, &modes), 0);
    modes.c_cc[VMIN] = 0;
    assert_int_equal(tcsetattr(t.device, TCSANOW, &modes), 0);
    sley_stream *s = adopt(t.device);
    put(t.master, "k");
    assert_true(receives(s, "k"));
    assert_int_equal(park_then_cancel(sley_read(s, buf, sizeof buf)), -ECANCELED);
    sley_stream_close(s);
    close(t.master);
}

static void other_device_that_can_be_polled_is_waited_for(void **state)
{
    (void)state;
    sley_stream *s = adopt(eventfd(0, 0));
    uint64_t count = 0;
    sley_future *reading = sley_spawn(sley_read_exact(s, &count, sizeof count));
    let_input_arrive();
    assert_int_equal(eventfd_write(sley_stream_fd(s), 7), 0);
    assert_int_equal(join_and_release(reading), sizeof count);
    assert_int_equal(count, 7);
    sley_stream_close(s);
}

/* Also shows that the descriptor is still the caller's, and unchanged. */
static void assert_refused(int fd, int as_stream, int as_listener)
{
    sley_stream *s = (sley_stream *)&s;
    sley_listener *l = (sley_listener *)&l;
    assert_int_equal(sley_stream_from_fd(&s, fd), as_stream);
    assert_int_equal(sley_listener_from_fd(&l, fd), as_listener);
    assert_true(!s && !l);
    if (fd >= 0)
        assert_true(fcntl(fd, F_GETFD) == 0 && blocks(fd) && close(fd) == 0);
}

static void unsuitable_descriptors_are_refused_and_left_alone(void **state)
{
    (void)state;
    assert_refused(-1, -EBADF, -EBADF);
    assert_refused(open("/", O_RDONLY), -EISDIR, -ENOTSOCK);
    assert_refused(socket(AF_INET, SOCK_STREAM, 0), -ENOTCONN, -EINVAL);
    assert_logged_once("not listening");
    assert_refused(socket(AF_INET, SOCK_DGRAM, 0), -EPROTOTYPE, -EPROTOTYPE);
    assert_int_equal(log_take("for messages"), 2);
    sley_stream *s;
    struct port port = listening_port(LOOPBACK4);
    assert_int_equal(sley_stream_from_fd(&s, port.fd), -EINVAL);
    assert_logged_once("sley_listener_from_fd");
    close(port.fd);
}

/* ---- Listeners ---- */

static void *close_listener(void *l)
{
    sley_listener_close(l);
    return NULL;
}

static int accept_on_inherited_socket(const char *where)
{
    struct port port = listening_port(LOOPBACK4);
    int fd = *where == '0' ? redirect(dup(port.fd), STDIN_FILENO) : dup(port.fd);
    int early = raw_connect(port.address);
    sley_listener *l;
    sley_stream *s, *none;
    check_equal(sley_listener_from_fd(&l, fd), 0);
    check_equal(blocks(fd), fd == STDIN_FILENO || !HAS_POSIX);
    check_equal(sley_await(sley_accept(l, &s)), 0);
    int no_delay = 0;
    (void)getsockopt(sley_stream_fd(s), IPPROTO_TCP, TCP_NODELAY, &no_delay, &(socklen_t){4});
    check(no_delay);
    raw_send(early, "hello");
    check(receives(s, "hello"));
    check_equal(sley_await(sley_timeout(SLEY_MS(1), sley_accept(l, &none))), -ETIMEDOUT);
    (void)thread_join(thread_start(close_listener, l));
    let_input_arrive();
    check(raw_connect(port.address) >= 0 && raw_accept(port.fd) >= 0);
    close(early);
    sley_stream_close(s);
    return 0;
}

static void inherited_listener_accepts_and_its_close_stops_nobody_else(void **state)
{
    (void)state;
    assert_child_succeeds(accept_on_inherited_socket, "0");
    assert_child_succeeds(accept_on_inherited_socket, "any");
}

RUN_TESTS(cmocka_unit_test(shared_descriptor_is_read_only_while_a_read_waits),
          cmocka_unit_test(idle_standard_input_keeps_its_flags_its_input_and_nobody_from_exiting),
          cmocka_unit_test(full_standard_output_does_not_block_the_loop),
          cmocka_unit_test(shutdown_ends_standard_output_and_keeps_its_number_taken),
          cmocka_unit_test(shutdown_leaves_a_standard_output_that_was_redirected_since),
          cmocka_unit_test(standard_input_may_be_a_file_or_the_null_device),
          connection_test(connection_that_is_shared_outlives_its_stream),
          cmocka_unit_test(close_and_exit_wait_for_a_slow_reader),
          cmocka_unit_test(exit_does_not_wait_for_a_reader_in_the_same_process),
          cmocka_unit_test(exit_does_not_wait_for_the_reader_of_a_pipe_that_was_reset),
          cmocka_unit_test(broken_pipe_raises_no_signal_and_takes_none_away),
          cmocka_unit_test(named_pipe_whose_writer_has_left_ends),
          cmocka_unit_test(wrong_end_of_a_pipe_fails_at_once),
          cmocka_unit_test(terminal_gives_lines_and_ends_at_control_d),
          cmocka_unit_test(empty_terminal_that_never_waits_has_not_ended),
          cmocka_unit_test(other_device_that_can_be_polled_is_waited_for),
          cmocka_unit_test(unsuitable_descriptors_are_refused_and_left_alone),
          cmocka_unit_test(inherited_listener_accepts_and_its_close_stops_nobody_else))
