/* Runs a table of tests, each on a fresh loop and under a watchdog. */
#include "support/harness.h"
#include "support/harness/parts.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { WATCHDOG_SECONDS = 30 };

static timer_t watchdog;
static const struct CMUnitTest *current;
static void *current_state;
static size_t descriptors_before;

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
static void watchdog_create(void)
{
    struct sigaction action = {.sa_handler = on_watchdog, .sa_flags = (int)SA_RESETHAND};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGXCPU};
    if (sigaction(SIGXCPU, &action, NULL) < 0 ||
        timer_create(CLOCK_MONOTONIC, &event, &watchdog) < 0) {
        perror("watchdog");
        abort();
    }
}

void watchdog_set(int seconds)
{
    const char *slowdown = getenv("SLEY_TEST_SLOWDOWN");
    if (slowdown)
        seconds *= (int)strtol(slowdown, NULL, 10);
    struct itimerspec when = {.it_value.tv_sec = seconds, .it_interval.tv_sec = 1};
    check_equal(timer_settime(watchdog, 0, &when, NULL), 0);
}

void watchdog_restart_in_child(void)
{
    watchdog_create();
    watchdog_set(WATCHDOG_SECONDS);
}

/* Around each call, cmocka catches crashes and leaves them by longjmp. That cannot work from a
 * task, and it hides the reports of sley and the sanitizers, so their handlers are put back. */
static void save_crash_actions(void)
{
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        sigaction(crash_signals[i], NULL, &crash_actions[i]);
}

static void restore_crash_actions(void)
{
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        sigaction(crash_signals[i], &crash_actions[i], NULL);
}

void say_skipped(const char *reason) { print_message("skipped: %s\n", reason); }

const char *emulator(void) { return getenv("SLEY_TEST_EMULATOR"); }

/* Of a run on the back end sim, or 0. Each test has a new simulation, but see parts.h. */
static int64_t seed;
/* The test that met the real world, in memory that is shared with the parent. */
static const void **left_out;

bool run_is_simulated(void) { return seed != 0; }

const struct simulated_kernel *simulated_kernel;

void needs_raw_sockets(void)
{
    if (!simulated_kernel)
        needs_the_real_world("raw socket");
}

void needs_the_real_world(const char *what)
{
    if (!seed)
        return;
    (void)fprintf(stderr, "left out: %s needs a real %s\n", current->name, what);
    *left_out = current;
    _exit(EXIT_SKIPPED);
}

/* Whether a file in tests/sim has a line whose first word is in the name, which may have variants.
 */
static bool is_listed(const char *path, const char *name)
{
    FILE *list = seed ? fopen(path, "re") : NULL;
    bool found = false;
    for (char line[256]; list && !found && fgets(line, sizeof line, list);) {
        line[strcspn(line, " \n")] = '\0';
        found = line[0] && strstr(name, line);
    }
    if (list)
        (void)fclose(list);
    return found;
}

static int open_loop(void)
{
    sley_loop_options options = {.backend = getenv("SLEY_BACKEND"),
                                 .seed = simulated_kernel ? 0 : seed};
    return sley_loop_open(&options);
}

static int set_up(void **entry)
{
    restore_crash_actions();
    current = *entry;
    current_state = current->initial_state;
    watchdog_set(WATCHDOG_SECONDS);
    random_restart();
    log_capture();
    trace_take();
    descriptors_before = open_descriptor_count();
    assert_int_equal(open_loop(), 0);
    bool whole_reads = is_listed(SLEY_TEST_SUPPORT "/../sim/whole_reads.txt", current->name);
    if (whole_reads || simulated_kernel)
        sley_sim_set_faults(NULL, NULL, &(sley_sim_faults){.whole_reads = whole_reads});
    load_start();
    int result = current->setup_func ? current->setup_func(&current_state) : 0;
    save_crash_actions();
    return result;
}

static void run_current(void **unused)
{
    (void)unused;
    restore_crash_actions();
    current->test_func(&current_state);
    save_crash_actions();
}

static int tear_down(void **unused)
{
    (void)unused;
    restore_crash_actions();
    int result = current->teardown_func ? current->teardown_func(&current_state) : 0;
    check_equal(sley_loop_close(), 0);
    joined_threads_free();
    check_equal(open_descriptor_count(), descriptors_before);
    check_equal(log_report_untaken(), 0);
    save_crash_actions();
    return failed_checks_take() > 0 ? -1 : result;
}

static bool io_uring_is_refused(void)
{
    const char *backend = getenv("SLEY_BACKEND");
    if (!backend || strcmp(backend, "io_uring") != 0)
        return false;
    int result = open_loop();
    if (result < 0)
        printf("skipped: io_uring is not available: %s\n", sley_strerror(result));
    else
        sley_loop_close();
    return result < 0;
}

/* Tests stay on loopback, whatever the environment says. */
static void forget_proxies(void)
{
    static const char *const names[] = {"http_proxy", "https_proxy", "all_proxy",
                                        "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        unsetenv(names[i]);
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
        watchdog_create();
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
static int run_simulated(const char *program, const struct CMUnitTest tests[], size_t n)
{
    size_t ran = 0;
    watchdog_set(0);
    left_out = (const void **)mmap(NULL, sizeof *left_out, PROT_READ | PROT_WRITE,
                                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int failed = (void *)left_out == MAP_FAILED || run_apart(program, tests, n, &ran);
    (void)fprintf(stderr, "simulated %zu tests: %s\n", ran, failed || !ran ? "failed" : "passed");
    return failed || !ran;
}

int run_table(const struct CMUnitTest tests[], size_t n, int argc, char **argv)
{
    forget_proxies();
    watchdog_create();
    watchdog_set(WATCHDOG_SECONDS);
    if (is_child(argc, argv))
        return child_main(argv);
    seed = sley_sim_seed();
    if (io_uring_is_refused())
        return EXIT_SKIPPED;
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);

    struct CMUnitTest *wrapped = calloc(n, sizeof *wrapped);
    if (!wrapped)
        return EXIT_FAILURE;
    size_t kept = 0;
    size_t one_in = load_prepare(), sample = one_in > 1 ? random_below(one_in) : 0;
    for (size_t i = sample; i < n; i += one_in)
        if (!is_listed(SLEY_TEST_SUPPORT "/../sim/left_out.txt", tests[i].name))
            wrapped[kept++] = (struct CMUnitTest){tests[i].name, run_current, set_up, tear_down,
                                                  (void *)&tests[i]};
        else
            (void)fprintf(stderr, "left out: %s see tests/sim/left_out.txt\n", tests[i].name);
    save_crash_actions();
    int failed = seed ? run_simulated(argv[0], wrapped, kept)
                      : _cmocka_run_group_tests(argv[0], wrapped, kept, NULL, NULL);
    free(wrapped);
    return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
