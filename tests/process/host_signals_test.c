/* sley leaves a program's signals as they were: its fault handler, its profiler and SIGPIPE. */
#include "support/harness.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

static sigjmp_buf recovered;

static bool is_blocked(int signo)
{
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    return sigismember(&mask, signo);
}

static void recover(int signo)
{
    check(!is_blocked(signo));
    check(is_blocked(SIGUSR1));
    siglongjmp(recovered, 1);
}

static int fault_twice_after_a_task(const char *arg)
{
    (void)arg;
    struct sigaction action = {.sa_handler = recover, .sa_flags = SA_NODEFER};
    sigaddset(&action.sa_mask, SIGUSR1);
    check_equal(sigaction(SIGSEGV, &action, NULL), 0);
    check_equal(run_in_task(sley_yield()), 0);
    volatile char *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    static volatile int faults;
    faults += sigsetjmp(recovered, 0);
    if (faults < 2)
        *page = 1;
    return faults != 2;
}

static void earlier_fault_handler_keeps_its_mask_and_flags(void **state)
{
    (void)state;
    if (UNDER_TSAN)
        skip_because("ThreadSanitizer blocks every signal in a handler");
    assert_child_succeeds(fault_twice_after_a_task, NULL);
}

static ssize_t check_mask(void *arg)
{
    (void)arg;
    check(!is_blocked(SIGPROF) && !is_blocked(SIGVTALRM));
    return is_blocked(SIGINT);
}

static void sleys_threads_take_a_profilers_signals_and_not_the_programs(void **state)
{
    (void)state;
    sley_pool *pool;
    assert_int_equal(sley_pool_create(&pool, 1), 0);
    assert_true(sley_await(sley_on(sley_pool_executor(pool), sley_task(check_mask, NULL))));
    sley_pool_destroy(pool);
    assert_true(sley_await(sley_blocking(check_mask, NULL)));
}

static int write_to_a_reader_that_has_gone(const char *arg)
{
    (void)arg;
    int ends[2];
    check(signal(SIGPIPE, SIG_DFL) != SIG_ERR);
    check_equal(pipe(ends), 0);
    check_equal(dup2(ends[1], STDERR_FILENO), STDERR_FILENO);
    close(ends[0]);
    sley_log("nobody reads this");
    check_equal(sley_await(sley_yield()), 0);
    sley_dump(STDERR_FILENO);
    check(!is_blocked(SIGPIPE));
    return 0;
}

static void log_line_and_dump_raise_no_sigpipe(void **state)
{
    (void)state;
    assert_child_succeeds(write_to_a_reader_that_has_gone, NULL);
}

RUN_TESTS(cmocka_unit_test(earlier_fault_handler_keeps_its_mask_and_flags),
          cmocka_unit_test(sleys_threads_take_a_profilers_signals_and_not_the_programs),
          cmocka_unit_test(log_line_and_dump_raise_no_sigpipe))
