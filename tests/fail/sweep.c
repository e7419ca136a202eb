/* Runs the trials of each scenario in child processes, and judges them. */
#include "sweep.h"

#include "support/harness/parts.h"
#include "support/scratch.h"

#include "io/fs/file_op.h"
#include "io/handle/closer.h"
#include "memory/bulk.h"
#include "memory/record.h"
#include "support/tool.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HANG_SECONDS = 10, MOST_REPORTS = 4 };
/* Under a sanitizer, only one point in so many is tried unless SLEY_TEST_EVERY_POINT is set. */
enum { SAMPLE = 3 };

typedef enum mode {
    ONCE,        /* One call fails. */
    ONWARDS,     /* That call and all after it fail, until the loop has closed. */
    STARVED,     /* From then on there is no memory, until the scenario has given up. */
    HICCUP,      /* One call does less than it could. The scenario must succeed. */
    HICCUPS,     /* Every second, third or fourth does. */
    SIGNALS,     /* A handler without SA_RESTART runs all the time. */
    DESCRIPTORS, /* RLIMIT_NOFILE, from no room upwards. */
    ADDRESSES,   /* RLIMIT_AS, likewise. From here on, records come from sley's own caches. */
    FIRST_USE,   /* As ONCE, in a process that has not used sley. */
    MODES,
} mode;

static const char *const mode_names[] = {"once",        "onwards",       "starved",
                                         "hiccup",      "hiccups",       "signals",
                                         "descriptors", "address space", "first use"};

struct holdings {
    size_t blocks, mapped, descriptors, threads;
};

/* In memory that the test shares with its children, so that it outlives a crash. */
static struct progress {
    size_t scenario;
    mode mode;
    long nth;
    long trials, faults;
    struct holdings usual; /* After a run with no fault. */
    char peer[512];
} * progress;

static const struct scenario *table, *scenario;
struct daemon peer;

const char *scenario_peer(void) { return progress->peer; }

/* ---- In the child ---- */

// NOLINTBEGIN(bugprone-signal-handler): the process is ending in any case.
static void print_fault(void)
{
    struct fault fault = fault_first();
    if (fault.name)
        place_print(fault.name, fault.caller);
}

static void on_crash(int signo)
{
    print_fault();
    (void)signal(signo, SIG_DFL);
    (void)raise(signo);
}
// NOLINTEND(bugprone-signal-handler)

static _Noreturn void reject(const char *why)
{
    (void)fprintf(stderr, "%s\n", why);
    print_fault();
    _exit(EXIT_FAILURE);
}

static void ignore_line(const char *line, void *arg) { (void)line, (void)arg; }

static void *allocate_record(size_t size, bool is_op)
{
    (void)is_op;
    return faulty_malloc(size);
}

static struct holdings holdings(void)
{
    size_t threads = thread_count();
    sley__records_trim();
    sley__bulk_trim();
    return (struct holdings){blocks_held(), bytes_mapped(), open_descriptor_count(), threads};
}

static const char *leak_in(struct holdings now)
{
    const struct holdings *usual = &progress->usual;
    bool threads_hold_slabs = !sley__records_source && now.threads > 1;
    if (now.threads > 1 + scenario->kept_threads)
        return "a thread is left";
    if (now.descriptors > usual->descriptors)
        return "a descriptor is left";
    if (now.blocks > usual->blocks && !scenario->keeps_memory)
        return "memory is left";
    if (now.mapped > usual->mapped && !threads_hold_slabs)
        return "a mapping is left";
    if (has_children())
        return "a child is left";
    return NULL;
}

/* Threads end in their own time. */
static struct holdings close_and_settle(void)
{
    check_equal(sley_loop_close(), 0);
    sley_ns deadline = steady_now() + SLEY_S(HANG_SECONDS) / 2;
    struct holdings now;
    for (const char *leak; (leak = leak_in(now = holdings())); block_for(SLEY_US(50))) {
        if (steady_now() > deadline) {
            blocks_print(now.blocks > progress->usual.blocks ? now.blocks - progress->usual.blocks
                                                             : 0);
            reject(leak);
        }
    }
    if (failed_checks_take() > 0)
        reject("a result is wrong");
    return now;
}

static struct outcome run(sley_ns patience)
{
    watchdog_set(HANG_SECONDS);
    outcome_begin(patience);
    scenario->run();
    return outcome_take();
}

static _Noreturn void reject_outcome(struct outcome outcome, const char *why)
{
    (void)fprintf(stderr, "%s:%d: %s\n", outcome.file, outcome.line, sley_strerror(outcome.error));
    reject(why);
}

static void run_clean(void)
{
    struct outcome outcome = run(0);
    if (outcome.error)
        reject_outcome(outcome, "it fails with no fault");
}

/* Some things are allocated once for each process, and kept. */
static void learn_usual_holdings(void)
{
    progress->usual = (struct holdings){SIZE_MAX, SIZE_MAX, SIZE_MAX, SIZE_MAX};
    run_clean();
    progress->usual = close_and_settle();
}

static bool is_harmless(mode m) { return m == HICCUP || m == HICCUPS || m == SIGNALS; }

static bool is_fair(int error)
{
    static const int usual[] = {ECONNRESET, ECONNABORTED, EPIPE, ENODATA, ENOTCONN, ETIMEDOUT};
    bool fair = fault_gave(error) || (progress->mode == DESCRIPTORS && error == EMFILE) ||
                (progress->mode == ADDRESSES && (error == ENOMEM || error == EAGAIN));
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        fair |= error == usual[i];
    for (size_t i = 0; i < COUNT_OF(scenario->also); i++)
        fair |= error == scenario->also[i];
    return fair;
}

static void set_soft_limit(int resource, rlim_t value)
{
    struct rlimit limit;
    check_equal(getrlimit(resource, &limit), 0);
    limit.rlim_cur = value < limit.rlim_max ? value : limit.rlim_max;
    check_equal(setrlimit(resource, &limit), 0);
}

static void on_alarm(int signo) { (void)signo; }

static void set_alarms(long period_us)
{
    struct timeval period = {.tv_usec = period_us};
    check_equal(sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL), 0);
    check_equal(setitimer(ITIMER_REAL,
                          &(struct itimerval){.it_interval = period, .it_value = period}, NULL),
                0);
}

static rlim_t lowest_free_descriptor(void)
{
    int fd = 0;
    while (fcntl(fd, F_GETFD) >= 0)
        fd++;
    return (rlim_t)fd;
}

static void begin_trouble(mode m, long nth)
{
    faults_arm(0, 0, 0);
    if (m == ONCE || m == ONWARDS || m == FIRST_USE)
        faults_arm(FAULT_MEMORY | FAULT_CALL, nth, m == ONWARDS);
    else if (m == STARVED)
        faults_arm(FAULT_MEMORY, nth, 1);
    else if (m == HICCUP)
        faults_arm(FAULT_HICCUP, nth, 0);
    else if (m == HICCUPS)
        faults_arm(FAULT_HICCUP, 1, nth + 2);
    else if (m == SIGNALS)
        set_alarms(100 + 50 * nth);
    else if (m == DESCRIPTORS)
        set_soft_limit(RLIMIT_NOFILE, lowest_free_descriptor() + (rlim_t)nth - 1);
    else
        set_soft_limit(RLIMIT_AS, address_space_bytes() + KIB(64) * (size_t)(nth * nth - 1));
}

static void end_trouble(mode m)
{
    faults_disarm();
    if (m == SIGNALS)
        set_alarms(0);
    else if (m == DESCRIPTORS || m == ADDRESSES)
        set_soft_limit(m == DESCRIPTORS ? RLIMIT_NOFILE : RLIMIT_AS, RLIM_INFINITY);
}

static struct outcome run_in_trouble(mode m, long nth, sley_ns patience)
{
    begin_trouble(m, nth);
    struct outcome outcome = run(is_harmless(m) ? 0 : patience);
    if (m == ONWARDS)
        check_equal(sley_loop_close(), 0);
    end_trouble(m);
    return outcome;
}

/* Tells whether the mode has more trials. */
static bool run_trial(mode m, long nth)
{
    bool is_limit = m == DESCRIPTORS || m == ADDRESSES;
    struct outcome outcome;
    /* On a loaded machine unless_starved() can run out before the fault point is reached.
     * Under a limit that looks like starving, so the patience rises with the limit. */
    for (sley_ns patience = SLEY_MS(2) * (is_limit ? nth : 1);; patience *= 4) {
        outcome = run_in_trouble(m, nth, patience);
        bool timed_out = outcome.error == -ETIMEDOUT || outcome.error == -EINPROGRESS;
        if (!timed_out || fault_first().name || is_limit || patience > SLEY_S(HANG_SECONDS) / 4)
            break;
        close_and_settle();
    }
    bool struck = fault_first().name != NULL;
    if (outcome.error && !struck && !is_limit && m != SIGNALS)
        reject_outcome(outcome, "it fails before the fault");
    if (outcome.error && (is_harmless(m) || !is_fair((int)-outcome.error)))
        reject_outcome(outcome, "that error does not follow from the fault");
    if (outcome.error || !is_harmless(m))
        run_clean();
    close_and_settle();
    progress->faults += struck;
    progress->trials += struck || is_limit || m == SIGNALS;
    if (m == HICCUPS || m == SIGNALS)
        return nth < 3;
    return struck || outcome.error;
}

static long stride_of(mode m)
{
    if (m > HICCUP && m != FIRST_USE)
        return 1;
    long stride = scenario->stride ? scenario->stride : 1;
    if (getenv("SLEY_TEST_EVERY_POINT"))
        return stride;
    stride *= scenario->sample ? scenario->sample : 1;
    if (!HAS_POSIX) /* Wine is slower still. */
        stride *= SAMPLE;
    else if (!UNDER_SANITIZER)
        return stride;
    return stride * (m == FIRST_USE ? 5 * SAMPLE : SAMPLE);
}

/* Modes and back ends sample different points. */
static long first_point_of(mode m)
{
    const char *backend = getenv("SLEY_BACKEND");
    long shift = backend && strcmp(backend, "epoll") == 0 ? 1 : 0;
    return 1 + ((long)m + shift) % stride_of(m);
}

static void advance(bool more)
{
    if (more) {
        progress->nth += stride_of(progress->mode);
        return;
    }
    progress->mode++;
    while (!HAS_POSIX && progress->mode >= HICCUP && progress->mode < FIRST_USE)
        progress->mode++;
    /* A sanitizer needs address space of its own. */
    if (progress->mode == ADDRESSES && (UNDER_SANITIZER || scenario->shortage))
        progress->mode++;
    if (progress->mode == FIRST_USE && !scenario->first_use)
        progress->mode++;
    progress->nth = progress->mode == FIRST_USE ? 0 : first_point_of(progress->mode);
}

/* It ends by exit(), so that coverage is written and the sanitizer looks for leaks. */
static int run_trials(const char *progress_fd)
{
    static const sley__record_source one_by_one = {allocate_record, faulty_free};
    progress = shared_memory_map((int)strtol(progress_fd, NULL, 10), sizeof *progress);
    scenario = &table[progress->scenario];
    (void)signal(SIGABRT, on_crash);
    if (!getenv("SLEY_TEST_LOG"))
        sley_log_set_hook(ignore_line, NULL);
    faults_limit(scenario->shortage);
    bool cached = progress->mode >= ADDRESSES;
    if (!cached && !sley__records_source)
        sley__records_source = &one_by_one;
    /* Idle threads end at once, so that each trial starts its own. */
    sley_blocking_configure(&(sley_blocking_options){.idle = 1});
    sley__blocking_set_limits(&sley__file_pool, SLEY__BLOCKING_THREADS, SLEY__BLOCKING_QUEUE, 1);
    sley__blocking_set_limits(&sley__closer_pool, sley__closer_pool.max_threads, SIZE_MAX, 1);

    if (progress->mode == FIRST_USE && progress->nth > 0) {
        advance(run_trial(FIRST_USE, progress->nth));
        return 0;
    }
    learn_usual_holdings();
    if (progress->mode == FIRST_USE)
        progress->nth = first_point_of(FIRST_USE);
    while (progress->mode < (cached ? FIRST_USE : ADDRESSES))
        advance(run_trial(progress->mode, progress->nth));
    return 0;
}

/* ---- In the test ---- */

static size_t run_children(int progress_fd)
{
    char arg[16];
    (void)snprintf(arg, sizeof arg, "%d", progress_fd);
    size_t failures = 0;
    while (progress->mode < MODES && failures < MOST_REPORTS) {
        struct child child;
        watchdog_set(100);
        run_in_child(&child, run_trials, arg);
        if (child.exit_code != 0) {
            failures++;
            print_error("%s, %s, point %ld: code %d, signal %d\n", scenario->name,
                        progress->mode < MODES ? mode_names[progress->mode] : "at exit",
                        progress->nth, child.exit_code, child.signal);
            (void)fputs(child.output, stderr);
            advance(true);
        }
    }
    return failures;
}

static void sweep(void **state)
{
    scenario = *state;
    int fd = shared_memory_create(sizeof *progress);
    progress = shared_memory_map(fd, sizeof *progress);
    *progress = (struct progress){.scenario = (size_t)(scenario - table)};
    progress->nth = first_point_of(ONCE);
    if (scenario->set_up)
        (void)snprintf(progress->peer, sizeof progress->peer, "%s", scenario->set_up());
    char *setting = scenario->setting ? strdup(scenario->setting) : NULL;
    if (setting)
        putenv(setting);

    sley_ns start = steady_now();
    size_t failures = run_children(fd);
    long trials = progress->trials, faults = progress->faults;
    print_message("%s: %ld trials, %ld ms\n", scenario->name, trials,
                  (long)((steady_now() - start) / SLEY_MS(1)));

    if (setting) {
        char name[64];
        (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(setting, "="), setting);
        unsetenv(name);
        free(setting);
    }
    if (HAS_POSIX && peer.pid)
        daemon_close(&peer);
    shared_memory_unmap(progress, sizeof *progress);
    close(fd);
    assert_int_equal(failures, 0);
    assert_true(faults > 0); /* The stand-ins are in place. */
}

int sweep_main(const struct scenario scenarios[], size_t n, int argc, char **argv)
{
    static struct CMUnitTest tests[32];
    if (n > COUNT_OF(tests))
        return EXIT_FAILURE;
    table = scenarios;
    for (size_t i = 0; i < n; i++)
        tests[i] = (struct CMUnitTest){scenarios[i].name, sweep, scratch_enter, scratch_leave,
                                       (void *)&scenarios[i]};
    return run_table(tests, n, argc, argv);
}
