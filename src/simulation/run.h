/* Runs a test once, in a new simulation, and explains a failure. */
#ifndef SLEY_SIMULATION_RUN_H
#define SLEY_SIMULATION_RUN_H

#include "core/task/stacks.h"
#include "simulation/audit.h"

enum { SLEY__COMMAND_SIZE = 256 };

/* What the runs of one search share. */
typedef struct sley__search {
    sley_task_fn *test;
    void *arg;
    sley_ns limit;
    bool audits;
    int64_t seed;             /* The present one. */
    sley__stack_store stacks; /* Mapping them for each run would take most of the time. */
    char command[SLEY__COMMAND_SIZE];
} sley__search;

/* How a run stood as its test returned. Every choice of the seed moves the clock or the generator,
 * so two runs that part anywhere are all but sure to differ here. */
typedef struct sley__run_digest {
    sley_ns duration;
    uint64_t generator, turns;
    sley__audit_points points; /* Zero without an audit. */
} sley__run_digest;

/* Runs the present seed. `*digest` is set if the run passes.
 *
 * `undisturbed` is NULL, or the digest of an earlier run of the seed; this run is then disturbed at
 * `where`. Gives 0; the seed, once its failure is logged; or a negative errno. */
int64_t sley__run(sley__search *search, sley__run_digest *digest,
                  const sley__run_digest *undisturbed, sley__audit_points where);

/* The line that says `how` the present seed has failed, and how to replay it. */
#define SLEY__FAILURE "seed %lld %s; replay it with: SLEY_SEED=%lld %s"
#define SLEY__FAILURE_OF(search, how) \
    (long long)(search)->seed, how, (long long)(search)->seed, (search)->command

#endif
