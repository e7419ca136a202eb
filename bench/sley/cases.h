/* What the cases of sley's program share. It uses the public API of the installed library. */
#ifndef CASES_H
#define CASES_H

#include "../bench.h"

#include <sley/sley.h>

/* One table for each file. */
extern const bench_case flow_cases[], time_cases[], thread_cases[], sync_cases[], pattern_cases[],
    server_cases[], stream_cases[], system_cases[], http_fetch_cases[], redis_cases[], sim_cases[],
    start_cases[];

/* Both print "ready". */
sley_listener *listen_on(int port);
void serve_sessions(int port, sley_serve_fn *session, void *arg);

static inline void *as_arg(long number) { return (void *)(intptr_t)number; }
static inline long as_number(void *arg) { return (long)(intptr_t)arg; }

static inline double timed_run(long n)
{
    int64_t t = now_ns();
    CHECK(sley_run() >= 0);
    return ns_per_op(t, n);
}

/* Times a task that does n operations, and everything that it starts. */
static inline double timed_task(sley_task_fn *body, long n)
{
    int64_t t = now_ns();
    CHECK(sley_start(sley_scope(sley_task(body, as_arg(n)))) == 0 && sley_run() >= 0);
    return ns_per_op(t, n);
}

#endif
