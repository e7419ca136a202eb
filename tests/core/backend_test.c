/* What differs between back ends: choosing one, and its queues, buffers and polls under load. */
#include "support/net.h"
#include "support/refusal.h"
#include "support/scratch.h"
#include "support/steps.h"
#include "support/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/utsname.h>
#include <unistd.h>

static void check_round_trip(struct connection *c)
{
    raw_send(c->peer, "ping");
    check(receives(c->stream, "ping"));
    send_text(c->stream, "pong");
    check(raw_receives(c->peer, "pong"));
}

/* ---- Choosing ---- */

/* Gives whether I/O works on this thread's loop and runs on that back end. Closes the loop. */
static bool io_runs_on(const char *backend)
{
    struct connection c = connection_open();
    check_round_trip(&c);
    connection_close(&c);
    bool same = strcmp(sley_loop_backend(sley_this_loop()), backend) == 0;
    check_equal(sley_loop_close(), 0);
    return same;
}

static int open_loop_on(const char *backend)
{
    return sley_loop_open(&(sley_loop_options){.backend = backend});
}

static void *try_io_uring(void *found)
{
    *(bool *)found = open_loop_on("io_uring") == 0 && check_equal(sley_loop_close(), 0);
    return NULL;
}

/* It asks on another thread, because a thread keeps its ring and would not set one up again. */
static bool has_io_uring(void)
{
    bool found;
    thread_join(thread_start(try_io_uring, &found));
    return found;
}

static int choose_in_every_way(const char *arg)
{
    (void)arg;
    const char *best = has_io_uring() ? "io_uring" : "epoll";
    unsetenv("SLEY_BACKEND");
    check(io_runs_on(best));
    setenv("SLEY_BACKEND", "epoll", 1);
    check(io_runs_on("epoll"));
    check_equal(open_loop_on(best), 0);
    check(io_runs_on(best));
    return 0;
}

static void option_comes_before_the_environment_and_that_before_the_best(void **state)
{
    (void)state;
    assert_child_succeeds(choose_in_every_way, NULL);
}

static int run_with_io_uring_refused(const char *arg)
{
    (void)arg;
    const int errors[] = {EPERM, ENOSYS, ENOMEM};
    bool had_io_uring = has_io_uring();
    unsetenv("SLEY_BACKEND");
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        /* The newest filter's error is the one given. */
        if (!refuse_call(SYS_io_uring_setup, errors[i]))
            return EXIT_SKIPPED;
        check(io_runs_on("epoll"));
        int demanded = open_loop_on("io_uring");
        check(had_io_uring ? demanded == -errors[i] : demanded < 0);
    }
    check(io_runs_on("epoll"));
    return 0;
}

static void refused_io_uring_means_epoll_unless_it_was_demanded(void **state)
{
    (void)state;
    struct child child;
    run_in_child(&child, run_with_io_uring_refused, NULL);
    if (child.exit_code == EXIT_SKIPPED)
        skip_because("there is no seccomp");
    if (child.exit_code != 0)
        fail_msg("%s", child.output);
}

static int begin_io_without_descriptors(const char *arg)
{
    (void)arg;
    const char *best = has_io_uring() ? "io_uring" : "epoll";
    unsetenv("SLEY_BACKEND");
    struct port port = listening_port(LOOPBACK4);
    sley_stream *stream;
    descriptors_use_up();
    check_equal(sley_await(sley_connect(&stream, port.address, NULL)), -EMFILE);
    descriptors_restore();
    check(io_runs_on(best));
    close(port.fd);
    return 0;
}

static void back_end_that_had_no_descriptor_is_tried_again(void **state)
{
    (void)state;
    assert_child_succeeds(begin_io_without_descriptors, NULL);
}

/* ---- More sockets than the rings have entries or buffers ---- */

enum { CROWD = FEWER_IF_SLOW(5000) };

static struct member {
    struct connection connection;
    ssize_t result;
    char buf[KIB(5)];
} crowd[CROWD];

static void raise_limit_on_descriptors(void)
{
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    if (limit.rlim_max < (2 * CROWD) + 100)
        skip_because("the limit on descriptors is too low");
    limit.rlim_cur = limit.rlim_max;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

static void crowd_open(void)
{
    if (HAS_POSIX)
        raise_limit_on_descriptors();
    struct server server = server_open(LOOPBACK4, NULL);
    for (struct member *m = crowd; m < crowd + CROWD; m++) {
        m->connection.peer = raw_connect(server.address);
        assert_int_equal(sley_await(sley_accept(server.listener, &m->connection.stream)), 0);
    }
    server_close(&server);
}

static void crowd_close(void)
{
    for (struct member *m = crowd; m < crowd + CROWD; m++)
        connection_close(&m->connection);
}

static void crowd_start_reads(size_t size, sley_ns deadline)
{
    for (struct member *m = crowd; m < crowd + CROWD; m++)
        start_into(&m->result,
                   sley_deadline(deadline, sley_read_exact(m->connection.stream, m->buf, size)));
}

static void assert_crowd_results(ssize_t expected)
{
    assert_true(sley_run() >= 0);
    for (struct member *m = crowd; m < crowd + CROWD; m++)
        assert_int_equal(m->result, expected);
}

/* Each member gets its own part of the pattern, all before the loop runs again. */
static void crowd_send(size_t size)
{
    for (size_t i = 0; i < CROWD; i++)
        assert_int_equal(raw_send_pattern(crowd[i].connection.peer, i, size), size);
}

static void assert_crowd_received(size_t size)
{
    assert_crowd_results((ssize_t)size);
    for (size_t i = 0; i < CROWD; i++)
        assert_true(pattern_matches(crowd[i].buf, size, i));
}

static void thousands_of_reads_time_out_and_are_closed_together(void **state)
{
    (void)state;
    crowd_open();
    crowd_start_reads(1, sley_now() + SLEY_MS(50));
    assert_crowd_results(-ETIMEDOUT);

    crowd_start_reads(1, SLEY_FOREVER);
    let_others_run();
    for (struct member *m = crowd; m < crowd + CROWD; m++)
        close_stream(&m->connection.stream);
    assert_crowd_results(-EBADF);
    for (struct member *m = crowd; m < crowd + CROWD; m++)
        assert_int_equal(raw_end(m->connection.peer), 0);
    crowd_close();
}

static void thousands_of_busy_sockets_all_get_their_input_and_send_their_output(void **state)
{
    (void)state;
    crowd_open();
    const size_t sizes[] = {1, sizeof crowd[0].buf};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        crowd_start_reads(sizes[i], SLEY_FOREVER);
        let_others_run();
        crowd_send(sizes[i]);
        assert_crowd_received(sizes[i]);
    }

    /* Input that nobody reads must not use up what the other sockets need. */
    crowd_send(3);
    let_input_arrive();
    struct connection newcomer = connection_open();
    check_round_trip(&newcomer);
    connection_close(&newcomer);
    crowd_start_reads(3, SLEY_FOREVER);
    assert_crowd_received(3);

    for (struct member *m = crowd; m < crowd + CROWD; m++)
        assert_int_equal(sley_try_write(m->connection.stream, "ok", 2), 2);
    assert_true(sley_run() >= 0);
    for (struct member *m = crowd; m < crowd + CROWD; m++)
        assert_true(raw_receives(m->connection.peer, "ok"));
    crowd_close();
}

static void input_that_arrives_for_closing_streams_uses_up_no_buffers(void **state)
{
    crowd_open();
    crowd_start_reads(1, SLEY_FOREVER);
    let_others_run();
    crowd_send(1);
    for (struct member *m = crowd; m < crowd + CROWD; m++)
        close_stream(&m->connection.stream);
    crowd_close();
    assert_crowd_results(-EBADF);
    check_round_trip(*state);
}

static void one_poll_serves_every_socket_that_is_ready(void **state)
{
    (void)state;
    crowd_open();
    /* The first round's receives are submitted with their input waiting, the second's before it. */
    for (int round = 0; round < 2; round++) {
        crowd_start_reads(3, SLEY_FOREVER);
        crowd_send(3);
        assert_int_equal(sley_poll(), CROWD);
        assert_crowd_received(3);
    }
    crowd_close();
}

static void input_that_came_in_time_beats_thousands_of_timeouts(void **state)
{
    (void)state;
    crowd_open();
    const size_t sizes[] = {1, sizeof crowd[0].buf};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        /* The deadline has passed by the next tick, as it would have after a long turn. */
        crowd_start_reads(sizes[i], sley_now());
        crowd_send(sizes[i]);
        assert_crowd_received(sizes[i]);
    }
    crowd_close();
}

/* As a thread does that found the loop asleep, and was held up until after it had woken. */
static void wake_the_loop_late(void)
{
    size_t woken = 0;
    for (int fd = 0; fd < 64; fd++) {
        char path[32], target[32] = "";
        (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, "[eventfd]"))
            woken += eventfd_write(fd, 1) == 0;
    }
    assert_true(woken > 0);
}

static void *set_after_a_while(void *event)
{
    block_for(SLEY_MS(50));
    sley_event_set(event, 0);
    return NULL;
}

static void wake_up_amid_thousands_of_completions_is_not_the_last(void **state)
{
    const struct connection *quiet = *state;
    crowd_open();
    crowd_start_reads(1, SLEY_FOREVER);
    let_others_run();
    for (struct member *m = crowd; m < crowd + CROWD; m++) {
        if (m == crowd + CROWD / 2)
            wake_the_loop_late();
        close_stream(&m->connection.stream);
    }
    assert_crowd_results(-EBADF);
    crowd_close();

    char byte;
    sley_event event = {0};
    sley_ns start = steady_now();
    pthread_t setter = thread_start(set_after_a_while, &event);
    sley_op *read = sley_timeout(2 * SLACK, sley_read(quiet->stream, &byte, 1));
    check_equal(sley_await(sley_any_of(sley_event_wait(&event), read)), 0);
    thread_join(setter);
    assert_elapsed(start, SLEY_MS(50));
}

/* ---- One peer that never stops ---- */

static void *flood(void *arg)
{
    const struct connection *c = arg;
    raw_send_pattern(c->peer, 0, SIZE_MAX);
    return NULL;
}

static ssize_t swallow(void *stream)
{
    size_t size = 0;
    check_equal(read_pattern_to_end(stream, &size), -ECANCELED);
    return (ssize_t)size;
}

static void flooding_peer_holds_up_neither_a_quiet_one_nor_timers(void **state)
{
    struct connection *quiet = *state;
    struct connection loud = connection_open();
    pthread_t flooder = thread_start(flood, &loud);
    const void *first;
    assert_true(sley_await(sley_peek(loud.stream, &first, 1)) > 0); /* The flood has begun. */
    sley_future *swallowing = sley_spawn(sley_task(swallow, loud.stream));
    for (int round = 0; round < 100; round++) {
        /* The second half has the flood go on with nobody reading it. */
        if (round == 50)
            sley_future_cancel(swallowing);
        sley_ns start = steady_now();
        check_round_trip(quiet);
        check_equal(sley_await(sley_sleep(SLEY_MS(1))), 0);
        check(steady_now() - start < SLACK);
    }
    check(join_and_release(swallowing) > 0);
    sley_stream_reset(loud.stream);
    thread_join(flooder);
    connection_close(&loud);
}

static void stream_that_nobody_reads_takes_256_kib_at_most(void **state)
{
    struct connection *c = *state;
    int size = MIB(4);
    assert_int_equal(setsockopt(c->peer, SOL_SOCKET, SO_SNDBUF, &size, sizeof size), 0);
    check_round_trip(c);
    sley_counters before = {0}, after = {0};
    assert_int_equal(sley_await(sley_counters_read(this_executor(), &before)), 0);
    /* The kernel refills the socket from the sender's queue as fast as it is read. */
    while (send(c->peer, pattern_at(0), KIB(64), MSG_DONTWAIT) > 0)
        continue;
    let_input_arrive();
    assert_int_equal(sley_await(sley_counters_read(this_executor(), &after)), 0);
    assert_in_range(after.bytes_received - before.bytes_received, 1, KIB(256));
}

/* ---- Polls ---- */

static void urgent_data_that_comes_later_is_reported(void **state)
{
    struct port port = listening_port(LOOPBACK4);
    int sender = raw_connect(port.address), receiver = raw_accept(port.fd);
    ssize_t events;
    start_into(&events, sley_timeout(SLACK, sley_fd_wait(receiver, POLLPRI)));
    raw_send(sender, "ordinary");
    check_round_trip(*state);
    assert_int_equal(events, PENDING);
    assert_int_equal(send(sender, "!", 1, MSG_OOB), 1);
    assert_true(sley_run() >= 0);
    assert_int_equal(events, POLLPRI);
    raw_reset(sender);
    close(receiver);
    close(port.fd);
}

static sley_ns cost_of_cancelling_waits(int fd, size_t count)
{
    sley_op **waits = (sley_op **)calloc(count, sizeof(sley_op *));
    for (size_t i = 0; i < count; i++)
        waits[i] = sley_fd_wait(fd, POLLIN);
    sley_future *all = sley_spawn(sley_all_of_n(waits, count));
    free((void *)waits);
    let_others_run();
    sley_ns before = process_cpu_time();
    sley_future_cancel(all);
    assert_int_equal(join_and_release(all), -ECANCELED);
    let_others_run();
    return process_cpu_time() - before;
}

static void cancelling_kernel_waits_takes_time_in_proportion(void **state)
{
    const struct connection *c = *state;
    sley_ns few = cost_of_cancelling_waits(c->peer, 5000);
    assert_in_range(cost_of_cancelling_waits(c->peer, 100000), 0, 20 * few * 4 + SLEY_MS(100));
}

static struct {
    int fd;
    sley_ns deadline, sent_at;
} stall;

static void send_and_outlast_the_deadline(int signo)
{
    (void)signo;
    (void)send(stall.fd, "x", 1, MSG_DONTWAIT);
    stall.sent_at = steady_now();
    while (steady_now() <= stall.deadline)
        (void)poll(NULL, 0, 1);
}

/* The handler has the same effect on the thread as SIGSTOP and SIGCONT. */
static void input_that_comes_while_a_sleep_is_interrupted_beats_its_timeout(void **state)
{
    struct connection *c = *state;
    struct sigaction action = {.sa_handler = send_and_outlast_the_deadline}, usual;
    assert_int_equal(sigaction(SIGALRM, &action, &usual), 0);
    stall.fd = c->peer;
    char byte;
    ssize_t result;
    do { /* On a loaded machine, the signal may come too late. */
        stall.deadline = steady_now() + SLEY_MS(50);
        stall.sent_at = 0;
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 5000}, NULL);
        result = sley_await(sley_deadline(stall.deadline, sley_read(c->stream, &byte, 1)));
        if (result < 0)
            assert_true(receives(c->stream, "x"));
    } while (stall.sent_at >= stall.deadline);
    assert_int_equal(sigaction(SIGALRM, &usual, NULL), 0);
    assert_int_equal(result, 1);
}

/* ---- Files ---- */

/* The kernel refuses a read lease for the reason that it refuses to run a file: it has a writer. */
static void file_that_was_written_and_closed_has_no_writer_left(void **state)
{
    (void)state;
    for (int i = 0; i < 100; i++) {
        sley_file *file;
        assert_int_equal(sley_await(sley_file_open(&file, "a", O_WRONLY | O_CREAT, 0700)), 0);
        int reader = open("a", O_RDONLY | O_CLOEXEC);
        sley_op *writes = sley_all_of(sley_file_write(file, "x", 1, 0),
                                      sley_file_write(file, "y", 1, 1), sley_file_sync(file));
        assert_int_equal(sley_await(writes), 0);
        assert_int_equal(sley_await(sley_file_close(file)), 0);
        int error = fcntl(reader, F_SETLEASE, F_RDLCK) < 0 ? errno : 0;
        close(reader);
        if (error == EINVAL)
            skip_because("the file system has no leases");
        assert_int_equal(error, 0);
    }
}

static int open_a_file_without_threads(const char *arg)
{
    (void)arg;
    enum { NOBODY = 65534 }; /* The limit does not apply to root. */
    if ((getuid() == 0 && setuid(NOBODY) < 0) || setrlimit(RLIMIT_NPROC, &(struct rlimit){0}) < 0)
        return EXIT_SKIPPED;
    sley_file *file;
    ssize_t result = sley_await(sley_file_open(&file, "/dev/null", O_RDONLY, 0));
    _exit(!check_equal(result, -EAGAIN)); /* The leak checker would need a thread too. */
}

static void file_op_that_gets_no_thread_says_so(void **state)
{
    (void)state;
    skip_if_emulated("needs threads of its own");
    struct child child;
    run_in_child(&child, open_a_file_without_threads, NULL);
    if (child.exit_code == EXIT_SKIPPED)
        skip_because("the number of threads cannot be limited");
    if (child.exit_code != 0)
        fail_msg("%s", child.output);
}

/* ---- Closing ---- */

static void closed_loop_does_not_interrupt_its_thread(void **state)
{
    (void)state;
    const char *backend = sley_loop_backend(sley_this_loop());
    struct utsname system;
    assert_int_equal(uname(&system), 0);
    if (strcmp(backend, "io_uring") == 0 && strverscmp(system.release, "6.3") < 0)
        skip_because("before Linux 6.3 a ring cannot be kept without a descriptor");
    int set = epoll_create1(EPOLL_CLOEXEC);
    /* More loops than the kernel lets a thread register rings, and every other one embedded. */
    for (int i = 0; i < 20; i++) {
        if (i % 2)
            assert_true(sley_loop_fd(sley_this_loop()) >= 0);
        assert_true(io_runs_on(backend));
        assert_int_equal(open_loop_on(backend), 0);
    }
    assert_int_equal(sley_loop_close(), 0);
    assert_int_equal(epoll_wait(set, &(struct epoll_event){0}, 1, 200), 0);
    close(set);
}

/* ---- Sockets that stay ready ---- */

static void sockets_that_have_ended_or_been_reset_cost_nothing_while_they_stay_open(void **state)
{
    struct connection *ended = *state;
    struct connection reset = connection_open();
    check_round_trip(ended);
    check_round_trip(&reset);
    raw_send(ended->peer, "unread");
    assert_int_equal(shutdown(ended->peer, SHUT_WR), 0);
    connection_reset_peer(&reset);
    assert_loop_idles();
    assert_true(receives(ended->stream, "unread"));
    assert_int_equal(read_end(ended->stream), 0);
    assert_int_equal(read_end(reset.stream), -ECONNRESET);
    connection_close(&reset);
}

static ssize_t yield_beside_an_idle_socket(void *connection)
{
    enum { YIELDS = 20000 };
    const struct connection *c = connection;
    sley_counters before, after;
    char byte;
    sley_future *read = sley_spawn(sley_read(c->stream, &byte, 1));
    sley_await(sley_counters_read(this_executor(), &before));
    for (int i = 0; i < YIELDS; i++)
        sley_await(sley_yield());
    sley_await(sley_counters_read(this_executor(), &after));
    uint64_t periods = (uint64_t)((after.elapsed_ns - before.elapsed_ns) / SLEY_US(20));
    check(after.system_calls - before.system_calls <= periods + YIELDS / 100);

    check_equal(write(c->peer, "x", 1), 1);
    block_for(SLEY_MS(20));
    for (int i = 0; i < 3; i++)
        sley_await(sley_yield());
    check(sley_future_done(read, NULL));
    return join_and_release(read);
}

static void short_ticks_beside_an_idle_socket_rarely_enter_the_kernel_yet_see_input(void **state)
{
    assert_int_equal(run_in_task(sley_task(yield_beside_an_idle_socket, *state)), 1);
}

RUN_TESTS(cmocka_unit_test(option_comes_before_the_environment_and_that_before_the_best),
          cmocka_unit_test(refused_io_uring_means_epoll_unless_it_was_demanded),
          cmocka_unit_test(back_end_that_had_no_descriptor_is_tried_again),
          cmocka_unit_test(thousands_of_reads_time_out_and_are_closed_together),
          cmocka_unit_test(thousands_of_busy_sockets_all_get_their_input_and_send_their_output),
          connection_test(input_that_arrives_for_closing_streams_uses_up_no_buffers),
          cmocka_unit_test(one_poll_serves_every_socket_that_is_ready),
          cmocka_unit_test(input_that_came_in_time_beats_thousands_of_timeouts),
          connection_test(stream_that_nobody_reads_takes_256_kib_at_most),
          connection_test(urgent_data_that_comes_later_is_reported),
          connection_test(cancelling_kernel_waits_takes_time_in_proportion),
          connection_test(input_that_comes_while_a_sleep_is_interrupted_beats_its_timeout),
          scratch_test(file_that_was_written_and_closed_has_no_writer_left),
          cmocka_unit_test(file_op_that_gets_no_thread_says_so),
          cmocka_unit_test(closed_loop_does_not_interrupt_its_thread),
          connection_test(wake_up_amid_thousands_of_completions_is_not_the_last),
          connection_test(short_ticks_beside_an_idle_socket_rarely_enter_the_kernel_yet_see_input),
          connection_test(flooding_peer_holds_up_neither_a_quiet_one_nor_timers),
          connection_test(sockets_that_have_ended_or_been_reset_cost_nothing_while_they_stay_open))
