/* Guards a run of tests against hangs and crashes. */
#include "support/harness.h"
#include "support/harness/parts.h"

#include <stdio.h>
#include <time.h>

static timer_t watchdog;

static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
static struct sigaction crash_actions[COUNT_OF(crash_signals)];

static void on_watchdog(int signo)
{
    static const char message[] = "watchdog: the test hangs\n";
    (void)signo;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    abort();
}

/* A timer rather than a thread or alarm, so that tests can count threads and use SIGALRM. It
 * repeats because ThreadSanitizer may hold a handler back: the second signal kills. */
void guard_begin(bool in_child)
{
    (void)in_child;
    struct sigaction action = {.sa_handler = on_watchdog, .sa_flags = (int)SA_RESETHAND};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGXCPU};
    if (sigaction(SIGXCPU, &action, NULL) < 0 ||
        timer_create(CLOCK_MONOTONIC, &event, &watchdog) < 0) {
        perror("watchdog");
        abort();
    }
}

void watchdog_arm(int seconds)
{
    struct itimerspec when = {.it_value.tv_sec = seconds, .it_interval.tv_sec = 1};
    check_equal(timer_settime(watchdog, 0, &when, NULL), 0);
}

void crash_actions_save(void)
{
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        sigaction(crash_signals[i], NULL, &crash_actions[i]);
}

void crash_actions_restore(void)
{
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        sigaction(crash_signals[i], &crash_actions[i], NULL);
}

/* The test that met the real world, in memory that is shared with the parent. */
static const void **left_out;

void leave_simulated_test(const void *entry)
{
    *left_out = entry;
    _exit(EXIT_SKIPPED);
}

/* Runs the tests in a child. One that meets the real world ends it, and then those before it and
 * those after it are run apart, so that each group has a verdict and a search for leaks. */
// NOLINTNEXTLINE(misc-no-recursion)
static int run_apart(const char *program, const struct CMUnitTest tests[], size_t n, size_t *ran)
{
    if (n == 0)
        return 0;
    pid_t pid = fork();
    if (pid == 0) {
        guard_begin(true);
        exit(_cmocka_run_group_tests(program, tests, n, NULL, NULL) != 0);
    }
    int status;
    if (pid < 0 || waitpid(pid, &status, 0) != pid || !WIFEXITED(status))
        return 1;
    for (size_t i = 0; WEXITSTATUS(status) == EXIT_SKIPPED && i < n; i++)
        if (tests[i].initial_state == *left_out)
            return run_apart(program, tests, i, ran) +
                   run_apart(program, tests + i + 1, n - i - 1, ran);
    *ran += n;
    return WEXITSTATUS(status);
}

/* It is a failure if every test is left out. */
int run_simulated(const char *program, const struct CMUnitTest tests[], size_t n)
{
    size_t ran = 0;
    watchdog_set(0);
    left_out = (const void **)mmap(NULL, sizeof *left_out, PROT_READ | PROT_WRITE,
                                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int failed = (void *)left_out == MAP_FAILED || run_apart(program, tests, n, &ran);
    (void)fprintf(stderr, "simulated %zu tests: %s\n", ran, failed || !ran ? "failed" : "passed");
    return failed || !ran;
}

void call_at_fault(void (*fn)(int signo))
{
    struct sigaction action = {.sa_handler = fn, .sa_flags = SA_ONSTACK};
    check_equal(sigaction(SIGSEGV, &action, NULL), 0);
}

const char *const system_left_out = NULL;
