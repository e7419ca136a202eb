/* Readiness of users' descriptors: waits and watches. */
#include "support/net.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

/* A socket pair, whose near end a handler may watch. */
struct pair {
    int near, far;
    sley_watch *watch;
    int calls, events;
    struct pair *other;
};

static struct pair pair_open(void)
{
    int fds[2] = {-1, -1};
    check_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds), 0);
    return (struct pair){.near = fds[0], .far = fds[1]};
}

static void pair_close(struct pair *p)
{
    sley_watch_destroy(p->watch);
    close(p->near);
    close(p->far);
}

static void poke(const struct pair *p) { check_equal(write(p->far, "x", 1), 1); }

static void count(int fd, int events, void *arg)
{
    struct pair *p = arg;
    check_equal(fd, p->near);
    p->calls++;
    p->events = events;
}

static void take_one_byte(int fd, int events, void *arg)
{
    char byte;
    count(fd, events, arg);
    check_equal(read(fd, &byte, 1), 1);
}

static void watch(struct pair *p, int events, sley_watch_fn *fn)
{
    check_equal(sley_watch_create(&p->watch, p->near, events, fn, p), 0);
}

static void unwatch(struct pair *p)
{
    sley_watch_destroy(p->watch);
    p->watch = NULL;
}

/* The loop has nothing to report, and sleeps. */
static void assert_quiet(void)
{
    sley_ns cpu = process_cpu_time();
    assert_int_equal(sley_await(sley_sleep(SLEY_MS(40))), 0);
    assert_true(process_cpu_time() - cpu < SLEY_MS(20));
}

/* ---- Waits ---- */

static void wait_gives_the_events_that_hold(void **state)
{
    (void)state;
    struct pair p = pair_open();
    assert_int_equal(sley_await(sley_fd_wait(p.near, POLLIN | POLLOUT)), POLLOUT);
    ssize_t result;
    start_into(&result, sley_fd_wait(p.near, POLLIN));
    assert_quiet();
    assert_int_equal(result, PENDING);
    poke(&p);
    run_until(result != PENDING);
    assert_int_equal(result, POLLIN);
    assert_int_equal(sley_await(sley_fd_wait(p.near, POLLIN)), POLLIN);
    shutdown(p.far, SHUT_RDWR);
    /* On Windows the pair is TCP, which hangs up only in a reset. */
    int events = HAS_POSIX ? 0 : POLLIN;
    assert_int_equal(sley_await(sley_fd_wait(p.near, events)), HAS_POSIX ? POLLHUP : POLLIN);
    pair_close(&p);
}

static void cancelled_wait_lets_go_of_the_descriptor(void **state)
{
    (void)state;
    struct pair p = pair_open();
    char byte;
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(1), sley_fd_wait(p.near, POLLIN))),
                     -ETIMEDOUT);
    close(p.near);
    assert_int_equal(read(p.far, &byte, 1), 0);
    close(p.far);
}

static void waits_and_watches_share_a_descriptor(void **state)
{
    (void)state;
    struct pair p = pair_open(), twin = p;
    ssize_t first, second;
    watch(&p, POLLIN, count);
    watch(&twin, POLLIN, count);
    start_into(&first, sley_fd_wait(p.near, POLLIN));
    start_into(&second, sley_fd_wait(p.near, POLLIN));
    assert_int_equal(sley_await(sley_fd_wait(p.near, POLLOUT)), POLLOUT);
    assert_int_equal(park_then_cancel(sley_fd_wait(p.near, POLLIN)), -ECANCELED);
    assert_int_equal(p.calls + twin.calls, 0);
    poke(&p);
    run_until(first == POLLIN && second == POLLIN && p.calls > 1 && twin.calls > 1);
    unwatch(&twin);
    int calls = p.calls;
    run_until(p.calls > calls + 1);
    pair_close(&p);
}

static void regular_file_is_always_ready(void **state)
{
    (void)state;
    FILE *file = tmpfile();
    struct pair p = {.near = fileno(file)};
    assert_int_equal(sley_await(sley_fd_wait(p.near, POLLIN | POLLOUT)), POLLIN | POLLOUT);
    watch(&p, POLLIN, count);
    run_until(p.calls >= 3);
    assert_int_equal(p.events, POLLIN);
    unwatch(&p);
    fclose(file);
}

/* ---- Watches ---- */

static void only_the_ready_descriptors_handler_runs(void **state)
{
    (void)state;
    struct pair pairs[3] = {pair_open(), pair_open(), pair_open()};
    for (int i = 0; i < 3; i++)
        watch(&pairs[i], POLLIN, take_one_byte);
    poke(&pairs[1]);
    assert_int_equal(sley_run_one(), 1);
    assert_quiet();
    for (int i = 0; i < 3; i++) {
        assert_int_equal(pairs[i].calls, i == 1);
        pair_close(&pairs[i]);
    }
}

static void handler_is_called_until_the_input_is_gone(void **state)
{
    (void)state;
    struct pair p = pair_open();
    assert_int_equal(write(p.far, "12345", 5), 5);
    watch(&p, POLLIN, take_one_byte);
    assert_int_equal(p.calls, 0);
    run_until(p.calls == 5);
    assert_quiet();
    assert_int_equal(p.calls, 5);
    pair_close(&p);
}

static void destroy_both(int fd, int events, void *arg)
{
    struct pair *p = arg;
    count(fd, events, p);
    unwatch(p);
    unwatch(p->other);
}

static void pause_both(int fd, int events, void *arg)
{
    struct pair *p = arg;
    count(fd, events, p);
    check_equal(sley_watch_modify(p->watch, 0), 0);
    check_equal(sley_watch_modify(p->other->watch, 0), 0);
}

static void handler_silences_itself_and_another_that_is_ready(void **state)
{
    (void)state;
    sley_watch_fn *const handlers[] = {destroy_both, pause_both};
    for (size_t i = 0; i < COUNT_OF(handlers); i++) {
        struct pair a = pair_open(), b = pair_open();
        a.other = &b;
        b.other = &a;
        poke(&a);
        poke(&b);
        watch(&a, POLLIN, handlers[i]);
        watch(&b, POLLIN, handlers[i]);
        assert_int_equal(sley_run(), 1);
        assert_quiet();
        assert_int_equal(a.calls + b.calls, 1);
        pair_close(&a);
        pair_close(&b);
    }
}

static void paused_watch_sees_what_came_meanwhile_and_lets_go_when_destroyed(void **state)
{
    (void)state;
    for (int round = 0; round < 2; round++) { /* The second has the numbers of the first. */
        struct pair p = pair_open();
        watch(&p, POLLIN, take_one_byte);
        assert_quiet();
        assert_int_equal(sley_watch_modify(p.watch, 0), 0);
        poke(&p);
        assert_quiet();
        assert_int_equal(p.calls, 0);
        assert_int_equal(sley_watch_modify(p.watch, POLLIN), 0);
        run_until(p.calls == 1);
        assert_int_equal(sley_watch_modify(p.watch, 0), 0);
        unwatch(&p);
        close(p.near);
        assert_true(raw_end(p.far) == 0);
        close(p.far);
    }
}

static void modify_replaces_the_events(void **state)
{
    (void)state;
    struct pair p = pair_open();
    watch(&p, 0, count);
    assert_int_equal(sley_run(), 0);
    assert_int_equal(sley_watch_modify(p.watch, POLLOUT), 0);
    assert_int_equal(sley_run_one(), 1);
    assert_int_equal(p.events, POLLOUT);
    assert_int_equal(sley_watch_modify(p.watch, POLLIN), 0);
    assert_quiet();
    assert_int_equal(p.calls, 1);
    poke(&p);
    assert_int_equal(sley_run_one(), 1);
    assert_int_equal(p.events, POLLIN);
    pair_close(&p);
}

static void duplicate_of_a_closed_descriptor_brings_no_event(void **state)
{
    (void)state;
    struct pair p = pair_open(), idle = pair_open();
    watch(&idle, POLLIN, count);
    watch(&p, POLLIN, count);
    let_others_run();
    int duplicate = dup(p.near);
    unwatch(&p);
    close(p.near);
    struct pair successor = pair_open();
    assert_int_equal(successor.near, p.near);
    watch(&successor, POLLIN, count);
    poke(&p);
    assert_quiet();
    assert_int_equal(p.calls + successor.calls, 0);
    p.near = duplicate;
    pair_close(&p);
    pair_close(&successor);
    pair_close(&idle);
}

static void duplicate_of_a_closed_stream_brings_no_event(void **state)
{
    (void)state;
    sley_listener *listener;
    sley_stream *client, *server;
    sley_addr addr;
    char text[SLEY_ADDR_TEXT], byte;
    assert_int_equal(sley_listen(&listener, "127.0.0.1:0", NULL), 0);
    assert_int_equal(sley_listener_addr(listener, &addr), 0);
    assert_int_equal(sley_await(sley_all_ok(sley_connect(&client, sley_addr_format(&addr, text), 0),
                                            sley_accept(listener, &server))),
                     0);
    ssize_t result;
    start_into(&result, sley_read(server, &byte, 1));
    let_others_run();
    int duplicate = dup(sley_stream_fd(server));
    sley_stream_close(server);
    assert_int_equal(sley_await(sley_write(client, "x", 1)), 1);
    assert_quiet();
    assert_int_equal(result, -EBADF);
    close(duplicate);
    sley_stream_close(client);
    sley_listener_close(listener);
}

static void descriptor_closed_before_its_watch_harms_no_successor(void **state)
{
    (void)state;
    struct pair old = pair_open();
    watch(&old, POLLIN, count);
    let_others_run();
    close(old.near);
    struct pair p = pair_open();
    assert_int_equal(p.near, old.near);
    watch(&p, POLLIN, take_one_byte);
    unwatch(&old);
    close(old.far);
    poke(&p);
    run_until(p.calls == 1);
    assert_int_equal(old.calls, 0);
    pair_close(&p);
}

static void close_own_descriptor(int fd, int events, void *arg)
{
    count(fd, events, arg);
    if (events != POLLNVAL)
        close(fd);
}

static void watch_of_a_closed_descriptor_reports_once_and_pauses(void **state)
{
    (void)state;
    struct pair p = pair_open();
    watch(&p, POLLOUT, close_own_descriptor);
    assert_int_equal(sley_run(), 2);
    assert_int_equal(p.events, POLLNVAL);
    assert_logged_once("can no longer be watched");
    unwatch(&p);
    close(p.far);
}

static void closing_the_loop_ends_a_watch_that_is_always_ready(void **state)
{
    (void)state;
    struct pair p = pair_open();
    watch(&p, POLLOUT, count);
    run_until(p.calls > 0);
    assert_int_equal(sley_loop_close(), 0);
    assert_int_equal(sley_watch_modify(p.watch, POLLIN), -ESHUTDOWN);
    assert_logged_once("loop has closed");
    pair_close(&p);
}

static void *meddle(void *arg)
{
    struct pair *p = arg;
    check_equal(sley_watch_modify(p->watch, POLLOUT), -EXDEV);
    unwatch(p);
    return NULL;
}

static void another_thread_may_only_destroy(void **state)
{
    (void)state;
    struct pair p = pair_open();
    watch(&p, POLLIN, count);
    thread_join(thread_start(meddle, &p));
    assert_logged_once("other than the watch's");
    poke(&p);
    assert_int_equal(sley_run(), 0);
    assert_int_equal(p.calls, 0);
    pair_close(&p);
}

struct stranded {
    struct pair pair;
    sley_executor *strand;
    sley_event called;
};

static void note_strand(int fd, int events, void *arg)
{
    (void)fd, (void)events;
    struct stranded *s = arg;
    unwatch(&s->pair);
    sley_event_set(&s->called, sley_running_in(s->strand));
}

static void watch_output(void *arg) { watch(arg, POLLOUT, note_strand); }

static void handler_runs_in_the_strand_that_made_the_watch(void **state)
{
    (void)state;
    sley_pool *pool;
    sley_strand *strand;
    assert_int_equal(sley_pool_create(&pool, 2), 0);
    assert_int_equal(sley_strand_create(&strand, sley_pool_executor(pool)), 0);
    struct stranded s = {.pair = pair_open(), .strand = sley_strand_executor(strand)};
    assert_int_equal(sley_post(s.strand, watch_output, &s), 0);
    assert_int_equal(sley_await(sley_event_wait(&s.called)), true);
    sley_strand_destroy(strand);
    sley_pool_destroy(pool);
    pair_close(&s.pair);
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    struct pair p = pair_open();
    sley_watch *w;
    assert_int_equal(sley_await(sley_fd_wait(p.near, 1 << 20)), -EINVAL);
    assert_logged_once("use POLLIN");
    assert_int_equal(sley_watch_create(&w, p.near, -1, count, &p), -EINVAL);
    assert_logged_once("use POLLIN");
    assert_int_equal(sley_watch_create(&w, p.near, POLLIN, NULL, &p), -EINVAL);
    assert_logged_once("a handler");
    assert_int_equal(sley_watch_modify(NULL, POLLIN), -EINVAL);
    assert_logged_once("needs a watch");
    pair_close(&p);
    assert_int_equal(sley_await(sley_fd_wait(-1, POLLIN)), -EBADF);
    assert_int_equal(sley_await(sley_fd_wait(p.near, POLLIN)), -EBADF);
    assert_int_equal(sley_watch_create(&w, p.near, POLLIN, count, &p), -EBADF);
    assert_null(w);
}

/* The handler's read fails if it is told of a descriptor that had its number earlier. */
static void reused_numbers_never_get_stale_events(void **state)
{
    (void)state;
    enum { PAIRS = 6 };
    struct pair pairs[PAIRS];
    int sent[PAIRS] = {0};
    for (int i = 0; i < PAIRS; i++) {
        pairs[i] = pair_open();
        watch(&pairs[i], POLLIN, take_one_byte);
    }
    for (int step = 0; step < FEWER_IF_SLOW(4000); step++) {
        size_t i = random_below(PAIRS);
        struct pair *p = &pairs[i];
        switch (random_below(6)) {
        case 0:
            pair_close(p);
            *p = pair_open();
            sent[i] = 0;
            watch(p, POLLIN, take_one_byte);
            break;
        case 1:
            assert_int_equal(sley_watch_modify(p->watch, random_below(2) ? POLLIN : 0), 0);
            break;
        case 2:
            assert_int_equal(sley_await(sley_any_of(sley_fd_wait(p->near, POLLPRI), sley_yield())),
                             1);
            break;
        case 3:
            sley_poll_one();
            break;
        default:
            poke(p);
            sent[i]++;
        }
    }
    for (int i = 0; i < PAIRS; i++) {
        assert_int_equal(sley_watch_modify(pairs[i].watch, POLLIN), 0);
        run_until(pairs[i].calls == sent[i]);
        pair_close(&pairs[i]);
    }
}

static void regular_file_has_input_and_output_and_no_other_event(void **state)
{
    (void)state;
    FILE *file = tmpfile();
    struct pair p = {.near = fileno(file)};
    int normal = POLLRDNORM | POLLWRNORM;
    assert_int_equal(sley_await(sley_fd_wait(p.near, normal | POLLPRI)), normal);
    assert_int_equal(sley_await(sley_fd_wait(p.near, POLLPRI)), -EINVAL);
    watch(&p, POLLPRI, count);
    run_until(p.events == POLLNVAL);
    assert_logged_once("can no longer be watched");
    assert_quiet();
    assert_int_equal(sley_watch_modify(p.watch, POLLRDNORM), 0);
    run_until(p.events == POLLRDNORM);
    unwatch(&p);
    fclose(file);
}

static void wild_descriptor_number_costs_no_memory(void **state)
{
    (void)state;
    struct pair p = pair_open();
    assert_int_equal(sley_await(sley_fd_wait(p.near, POLLOUT)), POLLOUT);
    size_t before = address_space_bytes();
    assert_int_equal(sley_await(sley_fd_wait(10 * 1000 * 1000, POLLIN)), -EBADF);
    assert_true(address_space_bytes() < before + 16 * 1024 * 1024);
    pair_close(&p);
}

RUN_TESTS(cmocka_unit_test(wait_gives_the_events_that_hold),
          cmocka_unit_test(cancelled_wait_lets_go_of_the_descriptor),
          cmocka_unit_test(waits_and_watches_share_a_descriptor),
          cmocka_unit_test(regular_file_is_always_ready),
          cmocka_unit_test(only_the_ready_descriptors_handler_runs),
          cmocka_unit_test(handler_is_called_until_the_input_is_gone),
          cmocka_unit_test(handler_silences_itself_and_another_that_is_ready),
          cmocka_unit_test(paused_watch_sees_what_came_meanwhile_and_lets_go_when_destroyed),
          cmocka_unit_test(modify_replaces_the_events),
          cmocka_unit_test(duplicate_of_a_closed_descriptor_brings_no_event),
          cmocka_unit_test(duplicate_of_a_closed_stream_brings_no_event),
          cmocka_unit_test(descriptor_closed_before_its_watch_harms_no_successor),
          cmocka_unit_test(watch_of_a_closed_descriptor_reports_once_and_pauses),
          cmocka_unit_test(closing_the_loop_ends_a_watch_that_is_always_ready),
          cmocka_unit_test(another_thread_may_only_destroy),
          cmocka_unit_test(handler_runs_in_the_strand_that_made_the_watch),
          cmocka_unit_test(bad_arguments_are_refused),
          cmocka_unit_test(reused_numbers_never_get_stale_events),
          cmocka_unit_test(regular_file_has_input_and_output_and_no_other_event),
          cmocka_unit_test(wild_descriptor_number_costs_no_memory))
