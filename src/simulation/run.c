/* Runs a test once, in a new simulation, and explains a failure. */
#include "simulation/run.h"

#include "core/loop/loop.h"
#include "platform/sim/world.h"

#include <sley/combine.h>
#include <sley/inspect.h>
#include <sley/library.h>

#include <stdio.h>
#include <stdlib.h>

enum { STANDARD_ERROR = 2, HOW_SIZE = 128 };
/* A disturbed run spins if, in one virtual second, it makes this many times the allocations of the
 * whole undisturbed run, and so many more. */
enum { SPIN_FACTOR = 100, SPIN_MARGIN = 20000 };
#define CLOSE_LIMIT SLEY_S(86400)

typedef struct run {
    sley__audit audit;
    sley__search *search;
    sley__run_digest *digest;
    sley_op *test; /* Until it is awaited. */
    bool failed;
} run;

/* ---- Explaining ---- */

static void report(run *r, const char *how)
{
    sley__text text = {0};
    r->failed = true;
    r->audit.counting = false;
    sley_log(SLEY__FAILURE, SLEY__FAILURE_OF(r->search, how));
    sley__audit_describe_disturbance(&r->audit, &text);
    sley__text_log(&text);
}

/* Only the first failure of a run counts: the others follow from it. */
static void report_with_dump(run *r, const char *how)
{
    if (r->failed)
        return;
    report(r, how);
    sley_dump_process(STANDARD_ERROR);
}

static void report_result(run *r, ssize_t result)
{
    char how[HOW_SIZE];
    if (result < 0)
        (void)snprintf(how, sizeof how, "failed: %s", sley_strerror(result));
    else
        (void)snprintf(how, sizeof how, "failed with %zd", result);
    report_with_dump(r, how);
}

static void report_limit(run *r)
{
    char how[HOW_SIZE];
    (void)snprintf(how, sizeof how, "did not end within %g s of virtual time",
                   (double)r->search->limit / 1e9);
    report_with_dump(r, how);
}

/* A task that retries whatever fails never sleeps, so it would take hours to reach the limit on
 * time. Nothing can end that task, and its loop cannot close without it. */
static void report_spin(sley__audit *audit)
{
    report_with_dump(sley__container_of(audit, run, audit), "goes on without end");
    abort();
}

static void report_endless_close(void *r)
{
    report_with_dump(r, "left work that does not end when its loop closes");
}

static void report_leaks(run *r)
{
    sley__text text = {0};
    report(r, "did not free all that it made");
    sley__audit_describe_leaks(&r->audit, &text);
    sley__text_log(&text);
}

/* ---- Running ---- */

/* It judges the result in the test's last turn, so that a dump shows that very moment. */
static ssize_t run_test(void *arg)
{
    run *r = arg;
    sley_op *test = r->test;
    sley_ns began = sley__sim_now();
    r->test = NULL;
    r->audit.counting = true;
    ssize_t result = sley_await(test);
    r->audit.counting = false;
    *r->digest = (sley__run_digest){.duration = sley__sim_now() - began,
                                    .generator = sley__sim->random,
                                    .turns = sley__tls.loop->turns,
                                    .points = r->audit.passed};
    if (result > 0 || (result < 0 && !r->audit.disturbed))
        report_result(r, result);
    return 0;
}

/* Gives 0, or -ENOMEM if the search itself has no memory, which is no verdict on the seed. */
static int await_test(run *r)
{
    r->test = sley_task(r->search->test, r->search->arg);
    sley_future *future = r->test ? sley_spawn(sley_task(run_test, r)) : NULL;
    sley__audit_set_test(&r->audit, future);
    /* Shielded, since the test may cancel the root scope, which this await is part of. */
    sley_op *wait = sley_shield(SLEY_FOREVER, sley_timeout(r->search->limit, sley_join(future)));
    int error = wait && future && !r->test ? 0 : -ENOMEM;
    if (error) {
        sley_discard(wait);
        sley_discard(r->test);
    } else {
        sley_await(wait);
        if (!sley_future_done(future, NULL))
            report_limit(r);
    }
    r->failed |= error != 0;
    r->audit.counting = false;
    sley_future_release(future);
    return error;
}

int64_t sley__run(sley__search *search, sley__run_digest *digest,
                  const sley__run_digest *undisturbed, sley__audit_points where)
{
    run r = {
        .audit = {.chosen = where, .report_spin = report_spin}, .search = search, .digest = digest};
    if (undisturbed)
        r.audit.spin_records = undisturbed->points.records * SPIN_FACTOR + SPIN_MARGIN;
    int error = sley_loop_open(&(sley_loop_options){.backend = "sim", .seed = search->seed});
    if (error)
        return error;
    sley__stack_store_lend(&search->stacks);
    if (search->audits)
        sley__audit_begin(&r.audit);
    error = await_test(&r);

    sley_alarm close_limit = {0};
    (void)sley_alarm_set(&close_limit, sley__sim_now() + CLOSE_LIMIT, report_endless_close, &r);
    sley_loop_close();
    if (!r.failed && !sley__list_empty(&r.audit.live))
        report_leaks(&r);
    sley__audit_end(&r.audit);
    return error || !r.failed ? error : search->seed;
}
