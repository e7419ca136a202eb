/* sley_dump, sley_dump_process and SLEY_DUMP_SIGNAL. */
#include "support/reports.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MANY = UNDER_TSAN ? 300 : UNDER_ASAN ? 3000 : FEWER_IF_SLOW(20000) };

/* The work after each call keeps its frame on the stack. */
__attribute__((noinline)) static ssize_t wait_deep_inside(void)
{
    return sley_await(sley_key_wait(42)) + sley_cancelled();
}

static ssize_t keyed(void *unused)
{
    (void)unused;
    return wait_deep_inside() + sley_cancelled();
}

static void dump_shows_names_waits_and_backtraces(void **state)
{
    (void)state;
    sley_start(sley_named("worker", sley_task(keyed, NULL)));
    sley_start(sley_scope(sley_timeout(SLEY_S(89), sley_sleep(SLEY_S(599)))));
    const char *text = dump_text(sley_dump);
    assert_has(text, "tasks 1, other ops 5");
    assert_has(text, "the thread: running");
    assert_has(text, "\n    task keyed \"worker\": waiting");
    assert_has(text, "\n      key_wait: key 42\n");
    assert_has(strstr(text, "| wait_deep_inside (dump_test"), "| keyed (");
    assert_has(text, "\n    scope\n      timeout: due in 8");
    assert_has(text, "\n        sleep: due in 59");
    assert_count(text, "[cancelled]", 0);
}

static void dump_shows_what_is_cancelled(void **state)
{
    (void)state;
    sley_future *f = sley_spawn(sley_shield(AGES, sley_key_wait(1)));
    sley_future_cancel(f);
    const char *text = dump_text(sley_dump);
    assert_has(text, " s [cancelled]\n");
    assert_has(text, "key_wait: key 1\n");
    sley_key_notify(1, 0);
    assert_int_equal(join_and_release(f), 0);
}

static void ignore(ssize_t result, void *unused) { (void)result, (void)unused; }

static ssize_t leave_a_wait(void *unused) { return sley_start(sley_task(keyed, unused)); }

static void dump_leaves_out_what_only_passes_a_result_on(void **state)
{
    (void)state;
    static ssize_t result;
    sley_op *wait = sley_finally(sley_shield(0, sley_key_wait(1)), free, NULL);
    sley_start(sley_named("wrapped", sley_then(sley_into(&result, wait), ignore, NULL)));
    const char *text = dump_text(sley_dump);
    assert_has(text, "other ops 2");
    assert_has(text, "\n    key_wait \"wrapped\": key 1\n");
}

static void dump_shows_both_ends_of_an_on(void **state)
{
    (void)state;
    sley_strand *strand;
    assert_int_equal(sley_strand_create(&strand, sley_loop_executor(sley_this_loop())), 0);
    sley_executor *ex = sley_strand_executor(strand);
    sley_start(sley_on(ex, sley_key_wait(1)));
    assert_int_equal(sley_await(sley_on(ex, sley_task(leave_a_wait, NULL))), 0);
    const char *text = dump_text(sley_dump);
    assert_count(text, ", runs on another executor\n", 1);
    assert_count(text, ", still running on another executor\n", 1);
    assert_count(text, ", from another executor\n", 2);
    sley_strand_destroy(strand);
}

static sley_mutex mutex;

static ssize_t hold(void *unused)
{
    ssize_t result = sley_await(sley_mutex_lock(&mutex));
    if (result == 0) {
        result = keyed(unused);
        sley_mutex_unlock(&mutex);
    }
    return result;
}

static void dump_names_the_holder_of_a_lock(void **state)
{
    (void)state;
    sley_start(sley_named("first", sley_task(hold, NULL)));
    sley_start(sley_named("second", sley_task(hold, NULL)));
    assert_has(dump_text(sley_dump), ", held by task hold \"first\" on stack 0x");
}

static void dump_gives_addresses(void **state)
{
    (void)state;
    sley_listener *listener;
    sley_stream *client, *server, *never;
    sley_addr addr;
    char address[SLEY_ADDR_TEXT], expected[200], byte;
    assert_int_equal(sley_listen(&listener, "127.0.0.1:0", NULL), 0);
    assert_int_equal(sley_listener_addr(listener, &addr), 0);
    sley_addr_format(&addr, address);
    assert_int_equal(sley_await(sley_all_of(sley_connect(&client, address, NULL),
                                            sley_accept(listener, &server))),
                     0);
    sley_future *f =
        sley_spawn(sley_all_of(sley_read(client, &byte, 1), sley_accept(listener, &never)));
    const char *text = dump_text(sley_dump);
    (void)snprintf(expected, sizeof expected, "read: peer %s, fd ", address);
    assert_has(text, expected);
    (void)snprintf(expected, sizeof expected, ", at %s\n", address);
    assert_has(strstr(text, "accept: fd "), expected);
    sley_future_stop(f);
    sley_future_release(f);
    sley_stream_close(client);
    sley_stream_close(server);
    sley_listener_close(listener);
}

static void like_tasks_are_folded_and_unlike_ones_are_not(void **state)
{
    (void)state;
    char name[32];
    for (int i = 0; i < MANY; i++) {
        (void)snprintf(name, sizeof name, "client %d", i);
        assert_int_equal(sley_start(sley_named(name, sley_task(keyed, NULL))), 0);
    }
    sley_start(sley_named("client 0", sley_task(hold, NULL)));
    const char *text = dump_text(sley_dump);
    (void)snprintf(name, sizeof name, " %d x task keyed", MANY);
    assert_count(text, name, 1);
    assert_count(text, "  task hold", 1);
    assert_in_range(count_in(text, "\n"), 8, 20);
}

static void a_crowd_of_unlike_ops_is_cut_and_counted(void **state)
{
    (void)state;
    for (int i = 0; i < 200; i++) {
        char name[] = {(char)('a' + i / 20), (char)('a' + i % 20), '\0'};
        sley_start(sley_named(name, sley_key_wait(1)));
    }
    const char *text = dump_text(sley_dump);
    assert_count(text, "key_wait \"", 63);
    assert_has(text, "... and 274 more ops");
}

static ssize_t nest(void *left)
{
    if (--*(int *)left == 0)
        return keyed(NULL);
    return sley_await(sley_all_of(sley_task(nest, left)));
}

static void tasks_that_await_one_another_give_a_page(void **state)
{
    (void)state;
    int left = MANY;
    char expected[64];
    sley_start(sley_task(nest, &left));
    const char *text = dump_text(sley_dump);
    (void)snprintf(expected, sizeof expected, "the innermost of %d that await", MANY);
    assert_has(text, expected);
    assert_has(text, "key_wait: key 42");
    assert_in_range(count_in(text, "\n"), 5, 20);
}

static void names_stay_on_their_line(void **state)
{
    (void)state;
    sley_start(sley_named("a\n\"%s\x1b é", sley_key_wait(1)));
    assert_has(dump_text(sley_dump), "key_wait \"a\\x0a\\\"%s\\x1b é\": key 1\n");
}

static const char *dumped;

static void dump_from_callback(void *unused)
{
    (void)unused;
    dumped = dump_text(sley_dump);
    sley_key_notify(42, 0);
}

static ssize_t dump_from_task(void *yields)
{
    if (yields)
        sley_await(sley_yield());
    dump_from_callback(NULL);
    return 0;
}

static void dump_later(void *yields) { sley_start(sley_task(dump_from_task, yields)); }

static void a_task_parked_on_the_threads_stack_has_its_backtrace(void **state)
{
    sley_executor *here = sley_loop_executor(sley_this_loop());
    for (int way = 0; way < 3; way++) {
        sley_post(here, way == 0 ? dump_from_callback : dump_later, way == 2 ? state : NULL);
        assert_int_equal(sley_await(sley_task(keyed, NULL)), 0);
        assert_has(dumped, "task keyed: waiting");
        assert_count(dumped, "| wait_deep_inside (", 1);
        assert_count(dumped, "| dump_", 0);
        assert_count(dumped, "task dump_from_task: running", way > 0);
    }
}

static void a_bad_descriptor_is_logged(void **state)
{
    (void)state;
    int ends[2];
    sley_dump(-1);
    assert_logged_once("cannot write a dump to descriptor -1");
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    close(ends[0]);
    sley_dump(ends[1]);
    close(ends[1]);
    assert_logged_once("Broken pipe");
}

static atomic_bool holding, let_go;

static void hold_loop(void *unused)
{
    (void)unused;
    holding = true;
    while (!let_go)
        block_for(SLEY_MS(1));
}

static void process_dump_has_every_loop_and_names_a_stalled_one(void **state)
{
    (void)state;
    sley_pool *idle, *stalled;
    assert_int_equal(sley_pool_create(&idle, 1), 0);
    assert_int_equal(sley_pool_create(&stalled, 1), 0);
    sley_start(sley_on(sley_pool_executor(idle), sley_named("afar", sley_task(keyed, NULL))));
    sley_await(sley_on(sley_pool_executor(idle), sley_yield()));
    sley_post(sley_pool_executor(stalled), hold_loop, NULL);
    run_until(holding);
    const char *text = dump_text(sley_dump_process);
    let_go = true;
    sley_pool_destroy(stalled);
    sley_pool_destroy(idle);
    assert_count(text, "\nthread ", 3);
    assert_count(text, "stalled: no answer in 1 s, since a task or callback holds its loop", 1);
    assert_has(text, "holds its loop: a callback\n");
    assert_has(text, "task keyed \"afar\": waiting");
}

static atomic_int stalls;
static atomic_bool stalls_over;

static ssize_t stall(void *park_first)
{
    if (park_first)
        check_equal(sley_await(sley_sleep(1)), 0);
    for (stalls++; !stalls_over;)
        block_for(SLEY_MS(1));
    return 0;
}

static ssize_t call_stall(void *unused) { return sley_await(sley_task(stall, unused)); }

static void *stall_in_some_way(void *arg)
{
    const char *way = arg;
    sley_this_loop();
    if (strcmp(way, "started") == 0)
        check_equal(sley_start(sley_named(way, sley_task(stall, NULL))), 0);
    else if (strcmp(way, "awaited") == 0)
        check_equal(sley_await(sley_named(way, sley_task(call_stall, NULL))), 0);
    else if (strcmp(way, "resumed") == 0)
        check_equal(run_in_task(sley_named(way, sley_task(stall, arg))), 0);
    else if (strcmp(way, "unnamed") == 0)
        check_equal(sley_start(sley_task(stall, NULL)), 0);
    else
        stall(NULL);
    return NULL;
}

static void a_stalled_loop_names_its_task_whether_or_not_that_has_parked(void **state)
{
    (void)state;
    static const char *const ways[] = {"started", "awaited", "resumed", "unnamed", "outside"};
    pthread_t threads[COUNT_OF(ways)];
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        threads[i] = thread_start(stall_in_some_way, (void *)ways[i]);
    run_until(stalls == COUNT_OF(ways));
    const char *text = dump_text(sley_dump_process);
    stalls_over = true;
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        thread_join(threads[i]);
    assert_count(text, "holds its loop: task stall \"started\"\n", 1);
    assert_count(text, "holds its loop: task stall \"awaited\"\n", 1);
    assert_count(text, "holds its loop: task stall \"resumed\"\n", 1);
    assert_count(text, "holds its loop: task stall\n", 1);
    assert_count(text, "since it is not running its loop", 1);
}

/* ---- On a signal ---- */

/* Signals itself, and passes the dump on from a pipe once it is whole. */
static int dump_by_signal(const char *setting)
{
    static char text[4096];
    int ends[2];
    int signal_to_raise = strstr(setting, "RT") ? SIGRTMIN + 1 : SIGUSR1;
    check_equal(pipe2(ends, O_CLOEXEC), 0);
    dup2(ends[1], STDERR_FILENO);
    sley_start(sley_task(keyed, NULL));
    kill(getpid(), signal_to_raise);
    sley_await(sley_fd_wait(ends[0], POLLIN));
    check(read(ends[0], text, sizeof text - 1) > 0);
    printf("%s", text);
    return sley_loop_close();
}

static void the_signal_may_be_named_as_people_type_it(void **state)
{
    (void)state;
    static const char *const ways[] = {"USR1", "sigusr1", " 10 ", "-USR1", "SIGRTMIN+1"};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        struct child child;
        run_child_with(&child, dump_by_signal, "SLEY_DUMP_SIGNAL", ways[i]);
        assert_has(child.output, "sley: dump of process");
        assert_has(child.output, "task keyed: waiting");
        assert_has(child.output, "sley: end of dump");
        assert_int_equal(child.exit_code, 0);
    }
}

static int just_yield(const char *unused)
{
    (void)unused;
    return (int)sley_await(sley_yield());
}

static void a_signal_that_cannot_serve_is_explained(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{"USR3", "no such signal"},
                                           {"99", "no such signal"},
                                           {"KILL", "cannot be caught"},
                                           {"11", "reports a fault"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct child child;
        run_child_with(&child, just_yield, "SLEY_DUMP_SIGNAL", cases[i][0]);
        assert_has(child.output, cases[i][1]);
        assert_int_equal(child.exit_code, 0);
    }
}

static void stay_pending(sley_op *op) { (void)op; }
static void end_cancelled(sley_op *op) { sley_op_complete(op, -ECANCELED); }

static bool first_byte(const void *data, size_t size, uint64_t *seq, void *arg)
{
    (void)arg;
    *seq = size ? *(const unsigned char *)data : 0;
    return size != 0;
}

static void dump_tells_what_timers_datagrams_and_own_ops_wait_for(void **state)
{
    (void)state;
    static const sley_op_class own = {
        .name = "my_query", .start = stay_pending, .cancel = end_cancelled};
    sley_udp *u;
    sley_demux *demux;
    sley_timer timer = {0};
    char byte;
    assert_int_equal(sley_udp_open(&u, "127.0.0.1:0", NULL), 0);
    assert_int_equal(sley_demux_udp(&demux, u, &(sley_demux_options){.seq_of = first_byte}), 0);
    sley_timer_expires_after(&timer, SLEY_S(499));
    sley_future *f = sley_spawn(
        sley_all_of(sley_timer_wait(&timer), sley_sleep_until_wall(sley_wall_now() + SLEY_S(399)),
                    sley_udp_recv(u, &byte, 1, NULL), sley_recv_by_seq(demux, 77, &byte, 1),
                    sley_op_new(&own, 0)));
    const char *text = dump_text(sley_dump);
    assert_has(text, "timer_wait: due in 49");
    assert_has(text, ": due in 39");
    assert_has(strstr(text, "udp_recv: fd "), ", at 127.0.0.1:");
    assert_has(text, "recv_by_seq: reply 77");
    assert_has(text, "my_query");
    assert_int_equal(sley_future_stop(f), -ECANCELED);
    sley_future_release(f);
    sley_demux_destroy(demux);
    sley_udp_close(u);

    assert_int_equal(sley_loop_close(), 0);
    assert_has(dump_text(sley_dump), "has no loop");
}

RUN_TESTS(cmocka_unit_test(dump_shows_names_waits_and_backtraces),
          cmocka_unit_test(dump_shows_what_is_cancelled),
          cmocka_unit_test(dump_leaves_out_what_only_passes_a_result_on),
          cmocka_unit_test(dump_shows_both_ends_of_an_on),
          cmocka_unit_test(dump_names_the_holder_of_a_lock), cmocka_unit_test(dump_gives_addresses),
          cmocka_unit_test(like_tasks_are_folded_and_unlike_ones_are_not),
          cmocka_unit_test(a_crowd_of_unlike_ops_is_cut_and_counted),
          cmocka_unit_test(tasks_that_await_one_another_give_a_page),
          cmocka_unit_test(names_stay_on_their_line),
          cmocka_unit_test(a_task_parked_on_the_threads_stack_has_its_backtrace),
          cmocka_unit_test(a_bad_descriptor_is_logged),
          cmocka_unit_test(process_dump_has_every_loop_and_names_a_stalled_one),
          cmocka_unit_test(a_stalled_loop_names_its_task_whether_or_not_that_has_parked),
          cmocka_unit_test(the_signal_may_be_named_as_people_type_it),
          cmocka_unit_test(a_signal_that_cannot_serve_is_explained),
          cmocka_unit_test(dump_tells_what_timers_datagrams_and_own_ops_wait_for))
