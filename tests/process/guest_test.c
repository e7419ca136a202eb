/* Living in another's process: fork, signals and unloading. */
#include "support/net.h"
#include "support/streams.h"
#include "support/workers.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* What the parent's other threads held is out of a child's reach, and so looks leaked. */
static bool is_forked;
__attribute__((visibility("default"))) int __lsan_is_turned_off(void) { return is_forked; }

__attribute__((visibility("default"))) const char *__tsan_default_options(void)
{
    return "die_after_fork=0:atexit_sleep_ms=0";
}

static pid_t fork_quietly(void)
{
    (void)fflush(NULL);
    pid_t pid = fork();
    check(pid >= 0);
    if (pid == 0) {
        is_forked = true;
        alarm(20);
    }
    return pid;
}

/* The exit code, or minus the signal. */
static int outcome_of(pid_t pid)
{
    int status = 0;
    check_equal(uninterrupted(waitpid(pid, &status, 0)), pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

/* In a forked child, whose failed checks nobody else counts. */
#define require(condition) (check(condition) ? (void)0 : _exit(1))

static void must_not_run(void *arg)
{
    (void)arg;
    _exit(3);
}

static ssize_t give_seven(void *arg)
{
    (void)arg;
    return 7;
}

/* ---- Fork ---- */

/* Something of everything that has a descriptor, on two threads. */
static struct runtime {
    sley_pool *pool;
    struct server server;
    struct connection connection;
    sley_udp *udp;
    sley_stream *accepted;
    sley_future *accept, *waits;
} runtime;

static void runtime_start(void)
{
    struct runtime *r = &runtime;
    r->pool = pool_of(1);
    r->server = server_open(LOOPBACK4, NULL);
    r->connection = connection_open();
    check_equal(sley_udp_open(&r->udp, LOOPBACK4, NULL), 0);
    check(sley_loop_fd(sley_this_loop()) >= 0);
    sley_executor *pool = sley_pool_executor(r->pool);
    r->accept = sley_spawn_on(pool, sley_accept(r->server.listener, &r->accepted));
    r->waits = sley_spawn(
        sley_any_of(sley_signal(SIGUSR1), sley_sleep_until_wall(sley_wall_now() + AGES)));
    check_equal(sley_await(sley_on(pool, sley_yield())), 0);
    raw_send(r->connection.peer, "hello");
    check(receives(r->connection.stream, "hello"));
}

static void runtime_check_and_end(void)
{
    struct runtime *r = &runtime;
    raw_send(r->connection.peer, "in");
    check(receives(r->connection.stream, "in"));
    send_text(r->connection.stream, "out");
    check(raw_receives(r->connection.peer, "out"));
    int client = raw_connect(r->server.address);
    check_equal(join_and_release(r->accept), 0);
    check(!sley_future_done(r->waits, NULL));
    check_equal(raise(SIGUSR1), 0);
    check_equal(join_and_release(r->waits), 0);
    close(client);
    sley_stream_close(r->accepted);
    sley_udp_close(r->udp);
    connection_close(&r->connection);
    server_close(&r->server);
    pool_finish(r->pool);
}

static bool maps_a_ring(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    bool found = false;
    for (char line[512]; fgets(line, sizeof line, maps);)
        found |= strstr(line, "io_uring") != NULL;
    (void)fclose(maps);
    return found;
}

static void child_has_none_of_sleys_descriptors_and_all_of_the_users(void **state)
{
    (void)state;
    assert_int_equal(sley_loop_close(), 0);
    int reused = dup(STDERR_FILENO); /* A number that was sley's. */
    size_t users = open_descriptor_count() + 1;
    runtime_start();
    pid_t pid = fork_quietly();
    if (pid == 0) {
        require(open_descriptor_count() == users);
        require(fcntl(reused, F_GETFD) >= 0 && fcntl(runtime.connection.peer, F_GETFD) >= 0);
        require(!maps_a_ring());
        _exit(0);
    }
    assert_int_equal(outcome_of(pid), 0);
    runtime_check_and_end();
    close(reused);
}

static size_t inheritable_descriptors(void)
{
    size_t count = 0;
    for (int fd = 0; fd < 256; fd++)
        count += fcntl(fd, F_GETFD) == 0;
    return count;
}

static void everything_is_close_on_exec(void **state)
{
    (void)state;
    assert_int_equal(sley_loop_close(), 0);
    size_t before = inheritable_descriptors();
    runtime_start();
    assert_int_equal(inheritable_descriptors(), before);
    runtime_check_and_end();
}

static ssize_t write_then_fork_and_exit(void *arg)
{
    (void)arg;
    check_equal(sley_await(write_text(runtime.connection.stream, "once")), 4);
    pid_t pid = fork_quietly();
    if (pid == 0)
        exit(0);
    int outcome = outcome_of(pid);
    check(!raw_ready(runtime.connection.peer, POLLIN));
    return outcome;
}

static void childs_exit_sends_nothing_and_ends_no_connection(void **state)
{
    (void)state;
    runtime_start();
    assert_int_equal(run_in_task(sley_task(write_then_fork_and_exit, NULL)), 0);
    assert_true(raw_receives(runtime.connection.peer, "once"));
    runtime_check_and_end();
}

static void parents_objects_refuse_the_child_and_can_be_closed_there(void **state)
{
    (void)state;
    runtime_start();
    sley_executor *loop = sley_loop_executor(sley_this_loop());
    pid_t pid = fork_quietly();
    if (pid == 0) {
        for (int i = 0; i < 32; i++) /* Every number that was sley's is the child's own now. */
            require(dup(STDERR_FILENO) >= 0);
        size_t descriptors = open_descriptor_count();
        require(sley_await(write_text(runtime.connection.stream, "child")) == -EBADF);
        require(sley_await(sley_udp_recv(runtime.udp, &(char){0}, 1, NULL)) == -EBADF);
        require(log_take("before a fork") == 2);
        require(sley_post(loop, must_not_run, NULL) == -ESHUTDOWN);
        require(sley_post(sley_pool_executor(runtime.pool), must_not_run, NULL) == -ESHUTDOWN);
        sley_stream_close(runtime.connection.stream);
        sley_listener_close(runtime.server.listener);
        sley_udp_close(runtime.udp);
        pool_finish(runtime.pool);
        require(sley_run() == 0 && sley_loop_close() == 0);
        require(open_descriptor_count() == descriptors);
        exit(0);
    }
    assert_int_equal(outcome_of(pid), 0);
    runtime_check_and_end();
}

static bool has_default_action(int signo)
{
    struct sigaction action;
    return sigaction(signo, NULL, &action) == 0 && action.sa_handler == SIG_DFL;
}

static bool uses_threads(void)
{
    sley_addr addr;
    return sley_await(sley_blocking(give_seven, NULL)) == 7 &&
           sley_await(sley_resolve("localhost:80", &addr, 1)) == 1;
}

static int fork_and_start_afresh(const char *arg)
{
    (void)arg;
    runtime_start();
    check(uses_threads());
    check_equal(sley_post(this_executor(), increment, &(int){0}), 0);
    pid_t pid = fork_quietly();
    if (pid == 0) {
        require(has_default_action(SIGUSR1));
        require(sley_run() == 0);
        require(uses_threads());
        runtime_start();
        runtime_check_and_end();
        return 0;
    }
    check_equal(outcome_of(pid), 0);
    runtime_check_and_end();
    return 0;
}

static void child_starts_afresh_beside_its_running_parent(void **state)
{
    (void)state;
    skip_if_emulated("cannot start a thread after a fork that left some behind");
    if (UNDER_TSAN) /* It cannot follow new threads after a fork that left some behind. */
        skip();
    assert_child_succeeds(fork_and_start_afresh, NULL);
}

static void daemon_that_forked_twice_gets_its_signal(void **state)
{
    (void)state;
    runtime_start();
    runtime_check_and_end();
    assert_int_equal(sley_loop_close(), 0);
    int line[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, line), 0);
    pid_t pid = fork_quietly();
    if (pid == 0) {
        if (setsid() < 0 || fork_quietly() != 0)
            exit(0);
        sley_future *wait = sley_spawn(sley_signal(SIGUSR1));
        pid = getpid();
        require(write(line[1], &pid, sizeof pid) == sizeof pid);
        require(join_and_release(wait) == SIGUSR1);
        raw_send(line[1], "delivered");
        exit(0);
    }
    close(line[1]);
    assert_int_equal(outcome_of(pid), 0);
    assert_int_equal(raw_recv(line[0], &pid, sizeof pid), sizeof pid);
    assert_int_equal(kill(pid, SIGUSR1), 0);
    assert_true(raw_receives(line[0], "delivered"));
    assert_int_equal(raw_end(line[0]), 0);
    close(line[0]);
}

static ssize_t fork_and_exec(void *arg)
{
    (void)arg;
    check_equal(sley_await(sley_yield()), 0);
    pid_t pid = fork_quietly();
    if (pid == 0) {
        execl("/bin/sh", "sh", "-c", "exit 9", NULL);
        _exit(1);
    }
    return outcome_of(pid);
}

static void task_on_any_thread_can_fork_and_exec(void **state)
{
    (void)state;
    runtime_start();
    assert_int_equal(run_in_task(sley_task(fork_and_exec, NULL)), 9);
    sley_executor *pool = sley_pool_executor(runtime.pool);
    assert_int_equal(sley_await(sley_on(pool, sley_task(fork_and_exec, NULL))), 9);
    runtime_check_and_end();
}

static ssize_t fork_and_return(void *arg)
{
    (void)arg;
    pid_t pid = fork_quietly();
    return pid ? check_equal(outcome_of(pid), -SIGABRT) : 0;
}

static void fork_in_callback(void *arg) { (void)fork_and_return(arg); }

static int return_into_the_parents_loop(const char *arg)
{
    (void)arg;
    check_equal(sley_await(sley_task(fork_and_return, NULL)), true);
    check_equal(sley_start(sley_task(fork_and_return, NULL)), 0);
    check_equal(sley_post(sley_loop_executor(sley_this_loop()), fork_in_callback, NULL), 0);
    return sley_run() != 1;
}

static void child_that_returns_into_the_parents_loop_is_stopped_and_told_why(void **state)
{
    (void)state;
    struct child child;
    run_in_child(&child, return_into_the_parents_loop, NULL);
    assert_int_equal(child.exit_code, 0);
    assert_non_null(strstr(child.output, "forked inside a task or callback"));
}

static void run_only_in_the_parent(void *pool)
{
    if (is_forked)
        _exit(3);
    sley_pool_stop(pool);
}

/* Pools, strands and alarms each run several callbacks in one job of the loop. */
static int return_into_a_batch(const char *kind)
{
    sley_pool *pool = NULL;
    sley_strand *strand = NULL;
    sley_alarm alarms[2] = {0};
    check_equal(sley_pool_create(&pool, 0), 0);
    check_equal(sley_strand_create(&strand, sley_loop_executor(sley_this_loop())), 0);
    if (strcmp(kind, "alarms") == 0) {
        check_equal(sley_alarm_set(&alarms[0], 1, fork_in_callback, NULL), 0);
        check_equal(sley_alarm_set(&alarms[1], 1, run_only_in_the_parent, pool), 0);
    } else {
        bool on_pool = strcmp(kind, "pool") == 0;
        sley_executor *ex = on_pool ? sley_pool_executor(pool) : sley_strand_executor(strand);
        check_equal(sley_post(ex, fork_in_callback, NULL), 0);
        check_equal(sley_post(ex, run_only_in_the_parent, pool), 0);
    }
    check_equal(sley_pool_attach(pool), 2);
    sley_strand_destroy(strand);
    sley_pool_destroy(pool);
    return 0;
}

static void child_that_returns_runs_no_other_callback_of_the_batch(void **state)
{
    (void)state;
    static const char *const kinds[] = {"pool", "strand", "alarms"};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct child child;
        run_in_child(&child, return_into_a_batch, kinds[i]);
        assert_non_null(strstr(child.output, "forked inside a task or callback"));
        assert_int_equal(child.exit_code, 0);
    }
}

static atomic_bool enough;

static void dawdle(const char *line, void *arg)
{
    (void)line, (void)arg;
    sched_yield();
}

static void use_the_depot(void)
{
    sley_op *ops[1024];
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        ops[i] = sley_yield();
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        sley_discard(ops[i]);
}

/* Emptying the thread's cache holds the depot's lock for long. */
static void *use_the_depot_and_end(void *arg)
{
    use_the_depot();
    return arg;
}

static void use_records(void) { thread_join(thread_start(use_the_depot_and_end, NULL)); }

static void use_the_log(void)
{
    sley_log_set_hook(dawdle, NULL);
    (void)sley_addr_parse(&(sley_addr){0}, "logged");
}

static void use_signals(void)
{
    sley_signals *signals;
    if (check_equal(sley_signals_create(&signals, (int[]){SIGUSR2}, 1), 0))
        sley_signals_destroy(signals);
}

static void use_pools_and_loops(void)
{
    sley_pool_destroy(pool_of(0));
    check(sley_this_loop() != NULL && sley_loop_close() == 0);
}

static void (*lock_users[])(void) = {use_records, use_the_log, use_signals, use_pools_and_loops};

static void *repeat(void *user)
{
    while (!enough)
        (*(void (**)(void))user)();
    return NULL;
}

static int fork_amid_busy_threads(const char *arg)
{
    (void)arg;
    for (size_t i = 0; i < COUNT_OF(lock_users); i++) {
        enough = false;
        pthread_t thread = thread_start(repeat, (void *)&lock_users[i]);
        for (int round = 0; round < 200; round++) {
            pid_t pid = fork_quietly();
            if (pid == 0) {
                lock_users[i]();
                _exit(!has_default_action(SIGUSR2));
            }
            if (!check_equal(outcome_of(pid), 0))
                break;
        }
        enough = true;
        thread_join(thread);
    }
    return 0;
}

static void child_finds_no_lock_held(void **state)
{
    (void)state;
    skip_if_emulated("cannot start a thread after a fork that left some behind");
    if (UNDER_SANITIZER) /* Their allocators' own locks can be left held. */
        skip();
    assert_child_succeeds(fork_amid_busy_threads, NULL);
}

/* ---- Signals and unloading ---- */

static void broken_connection_raises_no_sigpipe_and_its_action_is_left_alone(void **state)
{
    struct connection *c = *state;
    struct sigaction earlier;
    assert_int_equal(sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_DFL}, &earlier), 0);
    close(c->peer);
    c->peer = -1;
    assert_true(is_broken_connection(sley_await(write_until_failure(c->stream))));
    assert_true(has_default_action(SIGPIPE));
    assert_int_equal(sigaction(SIGPIPE, &earlier, NULL), 0);
}

static void library_cannot_be_unloaded_from_under_its_handlers(void **state)
{
    (void)state;
    Dl_info info;
    struct link_map *library = NULL;
    assert_true(dladdr(sley_strerror(0), &info));
    assert_non_null(strstr(info.dli_fname, "libsley"));
    void *handle = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    assert_int_equal(dlinfo(handle, RTLD_DI_LINKMAP, (void *)&library), 0);
    ElfW(Xword) flags = 0;
    for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL; entry++)
        flags |= entry->d_tag == DT_FLAGS_1 ? entry->d_un.d_val : 0;
    assert_true(flags & DF_1_NODELETE);
}

static int add_thread_local_size(struct dl_phdr_info *object, size_t size, void *total)
{
    (void)size;
    for (int i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_TLS && strstr(object->dlpi_name, "libsley"))
            *(size_t *)total += object->dlpi_phdr[i].p_memsz;
    return 0;
}

static void library_takes_little_of_the_thread_local_storage_that_plug_ins_share(void **state)
{
    (void)state;
    if (UNDER_TSAN)
        skip_because("a build for ThreadSanitizer keeps a signal mask for each thread");
    size_t total = 0;
    dl_iterate_phdr(add_thread_local_size, &total);
    assert_in_range(total, 1, 64);
}

static ssize_t stay_busy(void *servant, void *released)
{
    (void)servant;
    return sley_await(sley_event_wait(released));
}

static void parents_active_objects_refuse_the_child_and_can_be_destroyed_there(void **state)
{
    (void)state;
    sley_event released = {0};
    sley_active *idle, *busy;
    assert_int_equal(sley_active_create(&idle, NULL, NULL), 0);
    assert_int_equal(sley_active_create(&busy, NULL, NULL), 0);
    assert_int_equal(sley_active_submit(NULL, busy, stay_busy, &released, NULL), 0);
    pid_t pid = fork_quietly();
    if (pid == 0) {
        alarm(5);
        require(sley_await(sley_active_call(idle, stay_busy, NULL, NULL)) == -ESHUTDOWN);
        sley_active_destroy(idle);
        require(sley_await(sley_active_call(busy, stay_busy, NULL, NULL)) == -ESHUTDOWN);
        require(sley_active_submit(NULL, busy, stay_busy, NULL, NULL) == -ESHUTDOWN);
        sley_active_destroy(busy);
        _exit(0);
    }
    int outcome = outcome_of(pid);
    sley_event_set(&released, 0);
    sley_active_destroy(idle);
    sley_active_destroy(busy);
    assert_int_equal(outcome, 0);
}

static atomic_bool forks_are_over;

static void *make_reads(void *file)
{
    while (!forks_are_over)
        sley_discard(sley_file_read(file, NULL, 0, 0));
    return NULL;
}

static void child_can_close_a_file_that_another_thread_was_using(void **state)
{
    (void)state;
    if (UNDER_SANITIZER) /* The child might find their allocator locked. */
        skip();
    sley_file *file;
    sley_file_info info;
    assert_int_equal(sley_await(sley_file_open(&file, "/dev/null", O_RDONLY, 0)), 0);
    pthread_t user = thread_start(make_reads, file);
    int outcome = 0;
    for (int i = 0; i < 60 && outcome == 0; i++) {
        pid_t pid = fork_quietly();
        if (pid == 0) {
            alarm(5);
            require(sley_await(sley_file_sync(file)) == -EBADF);
            require(sley_await(sley_file_stat(file, &info)) == -EBADF);
            _exit((int)sley_await(sley_file_close(file)));
        }
        outcome = outcome_of(pid);
    }
    forks_are_over = true;
    thread_join(user);
    assert_int_equal(sley_await(sley_file_close(file)), 0);
    assert_int_equal(outcome, 0);
}

RUN_TESTS(cmocka_unit_test(child_has_none_of_sleys_descriptors_and_all_of_the_users),
          cmocka_unit_test(everything_is_close_on_exec),
          cmocka_unit_test(childs_exit_sends_nothing_and_ends_no_connection),
          cmocka_unit_test(parents_objects_refuse_the_child_and_can_be_closed_there),
          cmocka_unit_test(child_starts_afresh_beside_its_running_parent),
          cmocka_unit_test(daemon_that_forked_twice_gets_its_signal),
          cmocka_unit_test(task_on_any_thread_can_fork_and_exec),
          cmocka_unit_test(child_that_returns_into_the_parents_loop_is_stopped_and_told_why),
          cmocka_unit_test(child_that_returns_runs_no_other_callback_of_the_batch),
          cmocka_unit_test(child_finds_no_lock_held),
          connection_test(broken_connection_raises_no_sigpipe_and_its_action_is_left_alone),
          cmocka_unit_test(library_cannot_be_unloaded_from_under_its_handlers),
          cmocka_unit_test(library_takes_little_of_the_thread_local_storage_that_plug_ins_share),
          cmocka_unit_test(parents_active_objects_refuse_the_child_and_can_be_destroyed_there),
          cmocka_unit_test(child_can_close_a_file_that_another_thread_was_using))
