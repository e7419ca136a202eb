/* Runs a table of tests, each on a fresh loop and under a watchdog. */
#include "support/harness.h"
#include "support/harness/parts.h"
#include "support/tool.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WATCHDOG_SECONDS = 30 };

static const struct CMUnitTest *current;
static void *current_state;
static size_t descriptors_before;

void watchdog_set(int seconds)
{
    const char *slowdown = getenv("SLEY_TEST_SLOWDOWN");
    if (slowdown)
        seconds *= (int)strtol(slowdown, NULL, 10);
    watchdog_arm(seconds);
}

void watchdog_restart_in_child(void)
{
    guard_begin(true);
    watchdog_set(WATCHDOG_SECONDS);
}

void say_skipped(const char *reason) { print_message("skipped: %s\n", reason); }

const char *emulator(void) { return getenv("SLEY_TEST_EMULATOR"); }

/* Of a run on the back end sim, or 0. Each test has a new simulation, but see parts.h. */
static int64_t seed;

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
    leave_simulated_test(current);
}

/* Whether a file in tests/sim has a line whose first word is in the name, which may have variants.
 */
static bool is_listed(const char *path, const char *name)
{
    FILE *list = seed ? fopen(path, "r") : NULL;
    bool found = false;
    for (char line[256]; list && !found && fgets(line, sizeof line, list);) {
        line[strcspn(line, " \n")] = '\0';
        found = line[0] && strstr(name, line);
    }
    if (list)
        (void)fclose(list);
    return found;
}

/* Whether the system's list has a line "PROGRAM CASE reason" for this test. CASE is a part of the
 * name, with "?" for each space. */
static bool is_left_out_here(const char *program, const char *name)
{
    FILE *list = system_left_out ? fopen(system_left_out, "r") : NULL;
    bool found = false;
    for (char line[256], file[64], part[128]; list && !found && fgets(line, sizeof line, list);) {
        if (sscanf(line, "%63s %127s", file, part) != 2 || *file == '#')
            continue;
        for (char *space; (space = strchr(part, '?'));)
            *space = ' ';
        const char *at = strstr(program, file);
        found = at && (at == program || strchr("/\\", at[-1])) && strstr(name, part);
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
    crash_actions_restore();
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
    crash_actions_save();
    return result;
}

static void run_current(void **unused)
{
    (void)unused;
    crash_actions_restore();
    current->test_func(&current_state);
    crash_actions_save();
}

static int tear_down(void **unused)
{
    (void)unused;
    crash_actions_restore();
    int result = current->teardown_func ? current->teardown_func(&current_state) : 0;
    check_equal(sley_loop_close(), 0);
    joined_threads_free();
    check_equal(open_descriptor_count(), descriptors_before);
    check_equal(log_report_untaken(), 0);
    crash_actions_save();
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

int run_table(const struct CMUnitTest tests[], size_t n, int argc, char **argv)
{
    tool_run_if_asked(argc, argv);
    forget_proxies();
    guard_begin(is_child(argc, argv));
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
    int unlisted = 0;
    for (size_t i = sample; i < n; i += one_in) {
        const char *name = tests[i].name;
        if (is_listed(SLEY_TEST_SUPPORT "/../sim/left_out.txt", name))
            (void)fprintf(stderr, "left out: %s see tests/sim/left_out.txt\n", name);
        else if (is_left_out_here(argv[0], name))
            (void)fprintf(stderr, "left out: %s see %s\n", name, system_left_out);
        else if (!tests[i].test_func)
            unlisted = fprintf(stderr, "%s needs a reason in %s\n", name, system_left_out);
        else
            wrapped[kept++] =
                (struct CMUnitTest){name, run_current, set_up, tear_down, (void *)&tests[i]};
    }
    crash_actions_save();
    int failed = seed ? run_simulated(argv[0], wrapped, kept)
                      : _cmocka_run_group_tests(argv[0], wrapped, kept, NULL, NULL);
    free(wrapped);
    return failed == 0 && unlisted == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
