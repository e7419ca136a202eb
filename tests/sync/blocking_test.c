/* Calls that block, on the pool of threads for them. */
#include "support/workers.h"

#include <dlfcn.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* Holds the calls that come to it until they are let through. */
struct gate {
    sem_t passes;
    atomic_int begun, ended;
};

static ssize_t pass_gate(void *arg)
{
    struct gate *gate = arg;
    int ticket = gate->begun++;
    wait_on_semaphore(&gate->passes);
    gate->ended++;
    return ticket;
}

static void let_through(struct gate *gate, int calls)
{
    while (calls-- > 0)
        sem_post(&gate->passes);
}

static int make_gate(void **state)
{
    static struct gate gate;
    gate.begun = gate.ended = 0;
    *state = &gate;
    return sem_init(&gate.passes, 0, 0);
}

static int restore_limits(void **state)
{
    sem_destroy(&((struct gate *)*state)->passes);
    return sley_blocking_configure(NULL);
}

static void limit(size_t threads, size_t queue)
{
    sley_blocking_options options = {.threads = threads, .queue = queue};
    assert_int_equal(sley_blocking_configure(&options), 0);
}

static ssize_t give_back(void *arg) { return *(ssize_t *)arg; }

static ssize_t is_elsewhere(void *arg) { return !pthread_equal(pthread_self(), *(pthread_t *)arg); }

static void call_runs_elsewhere_and_gives_its_result(void **state)
{
    (void)state;
    needs_the_real_world("thread");
    pthread_t self = pthread_self();
    assert_int_equal(sley_await(sley_blocking(is_elsewhere, &self)), true);
    assert_int_equal(run_in_task(sley_blocking(give_back, &(ssize_t){-ENOENT})), -ENOENT);
}

static void loop_ticks_on_while_four_threads_take_eight_calls(void **state)
{
    struct gate *gate = *state;
    ssize_t results[8];
    limit(4, 0);
    for (int i = 0; i < 8; i++)
        start_into(&results[i], sley_blocking(pass_gate, gate));
    for (int round = 1; round <= 2; round++) {
        run_until(gate->begun == 4 * round);
        for (int tick = 0; tick < 4; tick++)
            assert_int_equal(sley_await(sley_sleep(SLEY_MS(5))), 0);
        assert_int_equal(gate->begun, 4 * round);
        let_through(gate, 4);
    }
    assert_true(sley_run() > 0);
    int tickets = 0;
    for (int i = 0; i < 8; i++)
        tickets += 1 << results[i];
    assert_int_equal(tickets, 0xff);
}

struct producer {
    struct gate *gate;
    int started;
    ssize_t results[10];
};

static ssize_t produce(void *arg)
{
    struct producer *p = arg;
    for (; p->started < 10; p->started++) {
        check_equal(sley_await(sley_blocking_room()), 0);
        start_into(&p->results[p->started], sley_blocking(pass_gate, p->gate));
    }
    return 0;
}

static void full_queue_suspends_the_producer_and_drops_nothing(void **state)
{
    struct producer p = {.gate = *state};
    limit(1, 3);
    assert_int_equal(sley_start(sley_task(produce, &p)), 0);
    for (int ended = 0; ended < 3; ended++) {
        run_until(p.started >= ended + 4);
        assert_int_equal(sley_await(sley_timeout(SLEY_MS(5), sley_blocking_room())), -ETIMEDOUT);
        assert_int_equal(p.started, ended + 4);
        let_through(p.gate, 1);
    }
    let_through(p.gate, 7);
    assert_true(sley_run() > 0);
    for (int i = 0; i < 10; i++)
        assert_int_equal(p.results[i], i);
}

static void call_cancelled_before_it_begins_never_runs_and_makes_room(void **state)
{
    struct gate *gate = *state;
    ssize_t first, room;
    limit(1, 1);
    start_into(&first, sley_blocking(pass_gate, gate));
    run_until(gate->begun == 1);
    sley_future *second = sley_spawn(sley_blocking(pass_gate, gate));
    start_into(&room, sley_blocking_room());
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(1), sley_blocking(pass_gate, gate))),
                     -ETIMEDOUT);
    assert_int_equal(room, PENDING);
    assert_int_equal(sley_future_stop(second), -ECANCELED);
    sley_future_release(second);
    run_until(room == 0);
    let_through(gate, 1);
    assert_int_equal(sley_await(sley_blocking(give_back, &(ssize_t){7})), 7);
    run_until(first == 0);
    assert_int_equal(gate->begun, 1);
}

static void call_that_has_begun_ends_and_reports_though_cancelled(void **state)
{
    struct gate *gate = *state;
    sley_future *call = sley_spawn(sley_blocking(pass_gate, gate));
    run_until(gate->begun == 1);
    sley_future_cancel(call);
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(5), sley_join(call))), -ETIMEDOUT);
    let_through(gate, 1);
    assert_int_equal(join_and_release(call), 0);
}

static void raising_the_limit_begins_queued_calls(void **state)
{
    struct gate *gate = *state;
    limit(1, 0);
    for (int i = 0; i < 3; i++)
        assert_int_equal(sley_start(sley_blocking(pass_gate, gate)), 0);
    run_until(gate->begun == 1);
    limit(3, 0);
    run_until(gate->begun == 3);
    let_through(gate, 3);
    assert_int_equal(sley_loop_close(), 0);
    assert_int_equal(gate->ended, 3);
}

static void *do_nothing(void *arg) { return arg; }

static int come_and_go(const char *arg)
{
    (void)arg;
    void *gate;
    make_gate(&gate);
    thread_join(thread_start(do_nothing, NULL)); /* A sanitizer now has its own thread. */
    block_for(SLEY_MS(20));
    size_t before = thread_count();
    for (int i = 0; i < 1000; i++)
        check_equal(sley_await(sley_blocking(give_back, &(ssize_t){i})), i);
    check_equal(thread_count(), before + 1);

    sley_ns cpu = process_cpu_time();
    block_for(SLEY_MS(50));
    check(process_cpu_time() - cpu < SLEY_MS(20));

    sley_blocking_configure(&(sley_blocking_options){.idle = SLEY_MS(10)});
    for (int i = 0; i < 5; i++)
        sley_start(sley_blocking(pass_gate, gate));
    run_until(((struct gate *)gate)->begun == 5);
    check_equal(thread_count(), before + 5);
    let_through(gate, 5);
    sley_run();
    run_until(thread_count() == before);
    check_equal(sley_await(sley_blocking(give_back, &(ssize_t){7})), 7);
    return 0;
}

static void threads_start_on_demand_and_end_when_idle(void **state)
{
    (void)state;
    assert_child_succeeds(come_and_go, "");
}

static ssize_t blocks_signals(void *arg)
{
    (void)arg;
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    return sigismember(&mask, SIGINT) && sigismember(&mask, SIGCHLD) &&
           !sigismember(&mask, SIGSEGV);
}

static void threads_block_asynchronous_signals(void **state)
{
    (void)state;
    needs_the_real_world("thread");
    assert_int_equal(sley_await(sley_blocking(blocks_signals, NULL)), true);
}

static int leave_a_call_behind(const char *arg)
{
    (void)arg;
    void *gate;
    make_gate(&gate);
    sley_start(sley_blocking(pass_gate, gate));
    run_until(((struct gate *)gate)->begun == 1);
    exit(0);
}

static void call_that_never_ends_does_not_delay_exit(void **state)
{
    (void)state;
    assert_child_succeeds(leave_a_call_behind, "");
}

static int fork_and_call(const char *arg)
{
    (void)arg;
    check_equal(sley_await(sley_blocking(give_back, &(ssize_t){1})), 1);
    sley_loop_close();
    pid_t pid = fork();
    if (pid == 0) {
        alarm(10);
        _exit((int)sley_await(sley_blocking(give_back, &(ssize_t){7})));
    }
    int status = 0;
    waitpid(pid, &status, 0);
    return !WIFEXITED(status) || WEXITSTATUS(status) != 7;
}

static void forked_child_starts_threads_of_its_own(void **state)
{
    (void)state;
    if (UNDER_SANITIZER) /* Their own locks and threads do not survive a fork. */
        skip();
    skip_if_emulated("cannot start a thread after a fork that left some behind");
    assert_child_succeeds(fork_and_call, "");
}

static ssize_t fill_a_large_frame(void *unused)
{
    (void)unused;
    volatile char frame[1 << 20];
    for (size_t i = sizeof frame; i > 0; i -= 4096)
        frame[i - 1] = 7;
    return frame[4095];
}

static void call_has_a_large_stack_with_any_c_library(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_blocking(fill_a_large_frame, NULL)), 7);
}

static int call_with_no_room_for_a_stack(const char *arg)
{
    (void)arg;
    struct rlimit earlier, tight;
    sley_await(sley_sleep(0));
    getrlimit(RLIMIT_AS, &earlier);
    tight = (struct rlimit){address_space_bytes() + 512 * 1024, earlier.rlim_max};
    setrlimit(RLIMIT_AS, &tight);
    check_equal(sley_await(sley_blocking(give_back, &(ssize_t){1})), -EAGAIN);
    setrlimit(RLIMIT_AS, &earlier);
    check_equal(sley_await(sley_blocking(give_back, &(ssize_t){1})), 1);
    return 0;
}

static void call_fails_if_no_thread_can_start(void **state)
{
    (void)state;
    if (UNDER_SANITIZER) /* They cannot run with little address space. */
        skip();
    skip_if_emulated("ignores limits on address space");
    assert_child_succeeds(call_with_no_room_for_a_stack, "");
}

/* Runs in place of the next start of a thread, which then fails. */
static _Atomic(void (*)(void)) while_a_start_fails;

#if !UNDER_SANITIZER && HAS_POSIX
__attribute__((visibility("default"))) int
pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*routine)(void *), void *arg)
{
    void (*meanwhile)(void) = atomic_exchange(&while_a_start_fails, NULL);
    if (meanwhile) {
        meanwhile();
        return EAGAIN;
    }
    __typeof__(pthread_create) *real;
    *(void **)&real = dlsym(RTLD_NEXT, "pthread_create");
    return real(thread, attr, routine, arg);
}
#endif

static struct {
    struct gate *gate;
    pthread_t caller;
    atomic_int started;
} late;

static void *call_late(void *arg)
{
    sley_future *call = sley_spawn(sley_timeout(SLACK, sley_blocking(give_back, &(ssize_t){7})));
    late.started = 1;
    check_equal(join_and_release(call), 7);
    return arg;
}

static void let_the_only_thread_fall_asleep_and_call(void)
{
    let_through(late.gate, 2);
    block_until(&late.gate->ended, 2);
    block_for(SLEY_MS(20));
    late.caller = thread_start(call_late, NULL);
    block_until(&late.started, 1);
}

static int call_while_a_start_fails(const char *arg)
{
    (void)arg;
    make_gate((void **)&late.gate);
    sley_start(sley_blocking(pass_gate, late.gate));
    block_until(&late.gate->begun, 1);
    while_a_start_fails = let_the_only_thread_fall_asleep_and_call;
    check_equal(sley_await(sley_blocking(pass_gate, late.gate)), 1);
    thread_join(late.caller);
    return 0;
}

static void call_that_counted_on_a_thread_that_failed_to_start_gets_another(void **state)
{
    (void)state;
    if (UNDER_SANITIZER) /* They stand in for pthread_create themselves. */
        skip();
    assert_child_succeeds(call_while_a_start_fails, "");
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_blocking(NULL, NULL)), -EINVAL);
    assert_logged_once("needs a function");
    assert_int_equal(sley_blocking_configure(&(sley_blocking_options){.threads = SIZE_MAX}),
                     -EINVAL);
    assert_logged_once("up to 4096 threads");
    assert_int_equal(sley_blocking_configure(&(sley_blocking_options){.idle = -1}), -EINVAL);
    assert_logged_once("negative idle");
}

static ssize_t count_run(void *arg)
{
    ++*(int *)arg;
    return 1;
}

static ssize_t call_at_random(void *arg)
{
    uint64_t *seed = arg;
    for (int i = 0; i < 150; i++) {
        int runs = 0;
        ssize_t result = PENDING;
        sley_op *call = sley_into(&result, sley_blocking(count_run, &runs));
        switch (random_below_from(seed, 5)) {
        case 0:
            call = sley_any_of(call, sley_yield());
            break;
        case 1:
            call = sley_timeout(SLEY_US(random_below_from(seed, 100)),
                                sley_sequence(sley_blocking_room(), call));
            break;
        case 2:
            sley_blocking_configure(&(sley_blocking_options){
                .threads = random_below_from(seed, 6), .queue = 2, .idle = SLEY_US(100)});
            break;
        default:
            break;
        }
        sley_await(call);
        check_equal(result, runs == 1 ? 1 : -ECANCELED);
    }
    return 0;
}

static void *call_from_tasks(void *arg)
{
    for (uint64_t i = 0; i < 4; i++)
        sley_start(sley_task_copy(call_at_random, &(uint64_t){*(uint64_t *)arg + i}, 8));
    sley_run();
    return NULL;
}

static void each_call_runs_once_or_reports_that_it_did_not(void **state)
{
    (void)state;
    needs_the_real_world("thread"); /* Simulated ones would fill the pool that is tested. */
    pthread_t threads[4];
    uint64_t seeds[4];
    for (int i = 0; i < 4; i++) {
        seeds[i] = random_next();
        threads[i] = thread_start(call_from_tasks, &seeds[i]);
    }
    for (int i = 0; i < 4; i++)
        thread_join(threads[i]);
}

#define GATED(test) cmocka_unit_test_setup_teardown(test, make_gate, restore_limits)

static void files_do_not_wait_for_calls_that_fill_the_pool(void **state)
{
    struct gate *gate = *state;
    ssize_t held;
    limit(1, 0);
    start_into(&held, sley_blocking(pass_gate, gate));
    sley_dir_entry *entries;
    sley_file_info info;
    ssize_t result = sley_await(
        sley_timeout(SLACK, sley_all_ok(sley_path_stat("/", &info), sley_dir_list(&entries, "/"))));
    free(entries);
    let_through(gate, 1);
    run_until(held == 0);
    assert_int_equal(result, 0);
}

RUN_TESTS(cmocka_unit_test(call_runs_elsewhere_and_gives_its_result),
          GATED(loop_ticks_on_while_four_threads_take_eight_calls),
          GATED(full_queue_suspends_the_producer_and_drops_nothing),
          GATED(call_cancelled_before_it_begins_never_runs_and_makes_room),
          GATED(call_that_has_begun_ends_and_reports_though_cancelled),
          GATED(raising_the_limit_begins_queued_calls),
          cmocka_unit_test(threads_start_on_demand_and_end_when_idle),
          cmocka_unit_test(threads_block_asynchronous_signals),
          cmocka_unit_test(call_that_never_ends_does_not_delay_exit),
          cmocka_unit_test(forked_child_starts_threads_of_its_own),
          cmocka_unit_test(call_has_a_large_stack_with_any_c_library),
          cmocka_unit_test(call_fails_if_no_thread_can_start),
          cmocka_unit_test(call_that_counted_on_a_thread_that_failed_to_start_gets_another),
          cmocka_unit_test(bad_arguments_are_refused),
          GATED(each_call_runs_once_or_reports_that_it_did_not),
          GATED(files_do_not_wait_for_calls_that_fill_the_pool))
