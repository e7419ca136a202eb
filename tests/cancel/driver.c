/* The ways of cancelling, the points at which they strike, and the checks that hold for any op. */
#include "driver.h"

#include "cpp/stepper.h"
#include "support/harness/parts.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum way {
    BY_FUTURE,
    IN_TASK,
    IN_COROUTINE,
    FROM_CALLBACK,
    FROM_AFAR,
    ON_POOL,
    BY_RIVAL,
    BY_TIMEOUT,
    BY_CLOSING,
    /* These run the op to its end in one call. */
    AWAITED_WITH_TIMEOUT,
    DISCARDED,
    IN_CANCELLED_TASK,
    IN_CANCELLED_COROUTINE,
    IN_CANCELLED_SCOPE,
    AFTER_WINNER,
    WAYS,
    BEFORE_READY_RIVAL /* It has no points: the op is run again and again, until it wins. */
};

enum order {
    CANCEL_ALONE,  /* The release comes once the op has ended. */
    CANCEL_FIRST,  /* And the release `gap` steps later. */
    RELEASE_FIRST, /* And the cancel `gap` steps later. */
    READY,         /* The release comes before the start, and the cancel `gap` steps after it. */
    TOO_LATE,      /* The cancel comes once the op has ended. */
};

struct point {
    enum way way;
    enum order order;
    int wait; /* Steps after the start, before anything else happens. */
    int gap;
};

enum { RIVAL_KEY = 0x7ace, MOST_GAP = 10, MOST_LOANS = 4 };

const struct row *this_row;

static CMFixtureFunction set_up_row, tear_down_row;
static sley_pool *pool;
static size_t trials, cancels, successes;
static char where[160];

static struct trial {
    struct point at;
    ssize_t result;
    int ends;
    bool released, closed;
    sley_future *future, *follower;
    sley_event cancel_sent;
    struct loan {
        void *home, *copy;
        size_t size;
    } loans[MOST_LOANS];
    size_t loan_count;
} trial;

static bool has(unsigned traits) { return (this_row->traits & traits) != 0; }

/* ---- For rows ---- */

static void *new_loan(void *home, const void *bytes, size_t size)
{
    void *copy = malloc(size);
    if (!copy || trial.loan_count == MOST_LOANS)
        abort();
    trial.loans[trial.loan_count++] = (struct loan){home, copy, size};
    return memcpy(copy, bytes, size);
}

void *lend(void *home, size_t size) { return new_loan(home, home, size); }
const void *lend_bytes(const void *bytes, size_t size) { return new_loan(NULL, bytes, size); }

static void end_loans(void *unused)
{
    (void)unused;
    trial.ends++;
    while (trial.loan_count != 0) {
        const struct loan *loan = &trial.loans[--trial.loan_count];
        if (loan->home)
            memcpy(loan->home, loan->copy, loan->size);
        explicit_bzero(loan->copy, loan->size);
        free(loan->copy);
    }
}

sley_pool *other_pool(void)
{
    if (!pool)
        check_equal(sley_pool_create(&pool, 1), 0);
    return pool;
}

sley_executor *elsewhere(void) { return sley_pool_executor(other_pool()); }
bool loop_was_closed(void) { return trial.closed; }
ssize_t join_follower(void) { return sley_await(sley_join(trial.follower)); }

/* ---- The steps of a trial ---- */

static sley_executor *here(void) { return sley_loop_executor(sley_this_loop()); }
static bool has_ended(void) { return sley_future_done(trial.future, NULL); }

/* The first steps are single turns. Later ones leave ever more time to threads and peers. */
static void take_steps(int count)
{
    for (int i = 0; i < count && !has_ended(); i++) {
        if (i < 4)
            (void)sley_poll_one();
        else
            (void)sley_await(sley_timeout(SLEY_US(10) << (i - 4), sley_join(trial.future)));
    }
}

static void release(void *unused)
{
    (void)unused;
    if (!trial.released && this_row->release)
        this_row->release();
    trial.released = true;
}

static void release_at_end(ssize_t result, void *unused)
{
    (void)result;
    release(unused);
}

static void start_follower(void)
{
    if (this_row->follower)
        trial.follower = sley_spawn(sley_task(this_row->follower, NULL));
}

static sley_ns time_limit(void) { return SLEY_US(15) * trial.at.gap * trial.at.gap; }

static sley_op *wrap(sley_op *op)
{
    switch (trial.at.way) {
    case IN_TASK:
    case FROM_CALLBACK:
        return in_task(op);
    case IN_COROUTINE:
        return in_coroutine(op, false);
    case ON_POOL:
        return sley_on(elsewhere(), op);
    case BY_RIVAL:
        return sley_any_of(sley_key_wait(RIVAL_KEY), op);
    case BY_TIMEOUT:
        return sley_timeout(trial.at.order == TOO_LATE ? AGES : time_limit(), op);
    case BY_CLOSING:
        return has(LINGERS) ? sley_then(op, release_at_end, NULL) : op;
    default:
        return op;
    }
}

static void cancel_future(void *unused)
{
    (void)unused;
    sley_future_cancel(trial.future);
    sley_event_set(&trial.cancel_sent, 0);
}

static void cancel(void)
{
    enum way way = trial.at.way;
    if (way == FROM_CALLBACK || way == FROM_AFAR) {
        check_equal(sley_post(way == FROM_AFAR ? elsewhere() : here(), cancel_future, NULL), 0);
        return;
    }
    sley_event_set(&trial.cancel_sent, 0);
    if (way == BY_RIVAL) {
        (void)sley_key_notify(RIVAL_KEY, 0);
    } else if (way == BY_CLOSING) {
        if (has(STUBBORN))
            release(NULL);
        check_equal(sley_loop_close(), 0);
        check(has_ended());
        check_equal(sley_loop_open(NULL), 0);
        load_start();
        trial.closed = true;
    } else if (way != BY_TIMEOUT) {
        sley_future_cancel(trial.future);
    }
}

/* Gives the result of what wraps the op. */
static ssize_t run_beside(sley_op *op)
{
    struct point at = trial.at;
    trial.future = sley_spawn(wrap(op));
    start_follower();
    take_steps(at.wait);
    if (at.order >= RELEASE_FIRST)
        release(NULL);
    if (at.order == TOO_LATE)
        (void)sley_await(sley_join(trial.future));
    if (at.order >= RELEASE_FIRST)
        take_steps(at.gap);
    cancel();
    if (at.order == CANCEL_FIRST) {
        take_steps(at.gap);
        release(NULL);
    }
    (void)sley_await(sley_event_wait(&trial.cancel_sent));
    return join_and_release(trial.future);
}

static ssize_t await_when_cancelled(void *op)
{
    sley_scope_cancel(0);
    return sley_await(op);
}

static ssize_t start_when_cancelled(void *op)
{
    sley_scope_cancel(0);
    return sley_start(op);
}

static ssize_t succeed(void *unused) { return unused != NULL; }

static ssize_t run_at_once(sley_op *op)
{
    ssize_t outer = -ECANCELED;
    if (trial.at.order == RELEASE_FIRST)
        check_equal(sley_post(here(), release, NULL), 0);
    if (trial.at.way == AWAITED_WITH_TIMEOUT)
        outer = sley_await(sley_timeout(time_limit(), op));
    else if (trial.at.way == IN_CANCELLED_TASK)
        outer = sley_await(sley_scope(sley_task(await_when_cancelled, op)));
    else if (trial.at.way == IN_CANCELLED_COROUTINE)
        outer = sley_await(sley_scope(in_coroutine(op, true)));
    else if (trial.at.way == IN_CANCELLED_SCOPE)
        outer = sley_await(sley_scope(sley_task(start_when_cancelled, op)));
    else if (trial.at.way == AFTER_WINNER)
        outer = sley_await(sley_any_of(sley_task(succeed, NULL), op));
    else
        sley_discard(op);
    while (trial.at.order == RELEASE_FIRST && !trial.released)
        (void)sley_poll();
    start_follower();
    return outer;
}

/* ---- Judging ---- */

static void check_results(ssize_t outer, ssize_t result)
{
    struct point at = trial.at;
    check_equal(trial.ends, 1);
    if (at.way == BY_TIMEOUT || at.way == AWAITED_WITH_TIMEOUT)
        check_equal(outer, result == -ECANCELED ? -ETIMEDOUT : result);
    else if (at.way == BY_RIVAL)
        check(outer == 1 ? result != -ECANCELED : outer == 0 && !(has(EXCLUSIVE) && result >= 0));
    else if (at.way == IN_CANCELLED_SCOPE || at.way == AFTER_WINNER)
        check_equal(outer, 0);
    else
        check_equal(outer, result);

    bool waited = at.order == CANCEL_ALONE && (this_row->release || has(ENDLESS));
    if (at.order == TOO_LATE)
        check(result >= 0);
    else if ((waited && !has(LOOSE)) || (at.way >= DISCARDED && !has(STARTS | STUBBORN)))
        check_equal(result, -ECANCELED);
}

static bool applies(struct point at)
{
    static const unsigned whole = 1U << CANCEL_ALONE | 1U << READY;
    if (at.way > AWAITED_WITH_TIMEOUT && (!(whole >> at.order & 1) || at.gap != 0))
        return false;
    if (at.way >= AWAITED_WITH_TIMEOUT &&
        (at.wait != 0 || at.order == CANCEL_FIRST || at.order == TOO_LATE))
        return false;
    if ((at.way == ON_POOL && !has(ANY_THREAD)) || (at.way == BY_CLOSING && sley_sim_seed()))
        return false; /* A simulated world ends with its loop. */
    if ((at.way == IN_COROUTINE || at.way == IN_CANCELLED_COROUTINE) && !HAS_COROUTINES)
        return false;
    switch (at.order) {
    case CANCEL_ALONE:
        return at.gap == 0 && !has(STUBBORN);
    case CANCEL_FIRST:
        return this_row->release && at.gap <= 1;
    case RELEASE_FIRST:
        return this_row->release || at.wait == 0;
    case READY:
        return this_row->release && !has(EDGE) && at.wait == 0 && at.gap <= 1;
    default:
        return at.gap == 0 && at.wait == 0 && !has(ENDLESS);
    }
}

static void begin_trial(struct point at)
{
    trial = (struct trial){.at = at, .result = -ECANCELED};
    (void)snprintf(where, sizeof where, "in %s: way %d, order %d, wait %d, gap %d\n",
                   this_row->name, at.way, at.order, at.wait, at.gap);
    watchdog_set(30);
    if (this_row->open)
        (this_row->open)();
    if (at.order == READY)
        release(NULL);
}

static sley_op *make_op(void)
{
    return sley_into(&trial.result, sley_finally(this_row->make(), end_loans, NULL));
}

/* Tells whether the op succeeded. */
static bool end_trial(void)
{
    this_row->audit(trial.result);
    if (trial.follower)
        (void)join_and_release(trial.follower);
    trials++;
    cancels += trial.result < 0;
    successes += trial.result >= 0;
    if (failed_checks_take() + log_report_untaken() != 0)
        fail_msg("the op gave %zd %s", trial.result, where);
    return trial.result >= 0;
}

static bool run_trial(struct point at)
{
    begin_trial(at);
    ssize_t outer = at.way < AWAITED_WITH_TIMEOUT ? run_beside(make_op()) : run_at_once(make_op());
    release(NULL);
    check_results(outer, trial.result);
    return end_trial();
}

/* The usual select loop, with a second branch that is always ready. The task never parks of its own
 * accord. Tells whether the op had its turn. */
static ssize_t race_ready_rival(void *unused)
{
    (void)unused;
    sley_event ready = {0};
    sley_event_set(&ready, 0);
    sley_ns deadline = steady_now() + SLEY_S(5) + SLACK;
    while (steady_now() < deadline) {
        if (sley_await(sley_any_of(make_op(), sley_event_wait(&ready))) == 0)
            return trial.result >= 0;
        /* A large write that has begun is completed when it loses, so it does not starve. */
        if (has(LOOSE) && trial.result != -ECANCELED)
            return true;
    }
    return false;
}

static void run_starvation_trial(void)
{
    begin_trial((struct point){.way = BEFORE_READY_RIVAL, .order = READY});
    bool had_its_turn = join_and_release(sley_spawn(sley_task(race_ready_rival, NULL))) == true;
    check(had_its_turn);
    start_follower();
    (void)end_trial();
}

static bool is_drawn(struct point at)
{
    bool basic = at.way == DISCARDED || (at.way == BY_FUTURE && at.order == TOO_LATE);
    size_t one_in =
        (this_row->one_in ? this_row->one_in : 1) * (UNDER_SANITIZER || !HAS_POSIX ? 3 : 1);
    return basic || getenv("SLEY_TEST_EVERY_POINT") || random_below(one_in) == 0;
}

/* The gap grows until the op has succeeded three times in a row. */
static void run_gaps(struct point at)
{
    for (int wins = 0; at.gap <= MOST_GAP && wins < 3; at.gap++)
        if (applies(at) && is_drawn(at))
            wins = run_trial(at) ? wins + 1 : 0;
}

static void say_where(int signo)
{
    (void)signo;
    (void)!write(STDERR_FILENO, where, strlen(where));
}

static void run_row(void **state)
{
    this_row = *state;
    trials = cancels = successes = 0;
    for (enum way way = 0; way < WAYS; way++)
        for (enum order order = CANCEL_ALONE; order <= TOO_LATE; order++)
            for (int wait = 0; wait <= 5; wait += 5)
                run_gaps((struct point){way, order, wait, 0});
    printf("%zu trials: %zu cancelled, %zu succeeded\n", trials, cancels, successes);
    assert_true(cancels != 0 && (successes != 0 || has(ENDLESS)));
    if (!has(EDGE | ENDLESS | WORKS))
        run_starvation_trial();
}

static int set_up(void **state)
{
    (void)state;
    void *unused = NULL;
    return set_up_row ? set_up_row(&unused) : 0;
}

static int tear_down(void **state)
{
    int status = tear_down_row ? tear_down_row(state) : 0;
    sley_pool_destroy(pool);
    pool = NULL;
    return status;
}

int run_rows(const struct row rows[], size_t n, CMFixtureFunction before, CMFixtureFunction after,
             int argc, char **argv)
{
    static struct CMUnitTest tests[128];
    size_t count = 0;
    if (n > COUNT_OF(tests))
        abort();
    for (size_t i = 0; i < n; i++)
        if (!(rows[i].traits & REAL) || !sley_sim_seed())
            tests[count++] =
                (struct CMUnitTest){rows[i].name, run_row, set_up, tear_down, (void *)&rows[i]};
    set_up_row = before;
    tear_down_row = after;
    (void)signal(SIGABRT, say_where);
    return run_table(tests, count, argc, argv);
}
