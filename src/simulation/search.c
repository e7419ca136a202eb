/* Runs a test over many seeds, and chooses the runs that each seed gets. */
#include "base/options.h"
#include "platform/host/replay.h"
#include "platform/sim/sim.h"
#include "simulation/run.h"

#include <sley/library.h>
#include <sley/sim.h>

#include <stdio.h>

enum { SEEDS = 1000, SEEDS_PER_REPEAT = 50, MESSAGE_SIZE = SLEY__COMMAND_SIZE + 128 };
#define LIMIT SLEY_S(86400)

static const sley__audit_points nowhere;

static int64_t check_repeat(sley__search *s, const sley__run_digest *first)
{
    sley__run_digest second;
    int64_t result = sley__run(s, &second, NULL, nowhere);
    if (result != 0 || (second.duration == first->duration &&
                        second.generator == first->generator && second.turns == first->turns))
        return result;
    sley_log(SLEY__FAILURE, SLEY__FAILURE_OF(s, "gave two different runs"));
    sley_log("they took %lld and %lld ns: the test keeps state from run to run, or depends on a "
             "real clock, a real thread, an address in memory or random numbers of its own",
             (long long)first->duration, (long long)second.duration);
    return s->seed;
}

/* From 1 to `count`. The golden ratio spreads consecutive seeds evenly over the points, so each is
 * reached sooner than it would be by chance. */
static uint64_t pick_point(int64_t seed, uint64_t count)
{
    double fraction = (double)((uint64_t)seed * UINT64_C(0x9e3779b97f4a7c15) >> 32) * 0x1p-32;
    return 1 + (uint64_t)(fraction * (double)count);
}

/* The first run counts the points. A disturbed run is the same as that one up to its own point. */
static int64_t try_seed(sley__search *s, const sley_sim_search_options *options, bool repeats)
{
    sley__run_digest first, other;
    int64_t result = sley__run(s, &first, NULL, nowhere);
    if (result == 0 && repeats)
        result = check_repeat(s, &first);
    if (result == 0 && options->cancel_anywhere && first.points.waits > 0)
        result = sley__run(s, &other, &first,
                           (sley__audit_points){.waits = pick_point(s->seed, first.points.waits)});
    if (result == 0 && options->fail_anywhere && first.points.records > 0)
        result =
            sley__run(s, &other, &first,
                      (sley__audit_points){.records = pick_point(s->seed, first.points.records)});
    return result;
}

static int64_t try_seeds(sley__search *s, const sley_sim_search_options *options)
{
    char crash_message[MESSAGE_SIZE] = "";
    sley__replay_command(s->command, sizeof s->command);
    sley__crash_message(crash_message);
    int64_t result = 0;
    for (int64_t i = 0; i < options->seeds && result == 0; i++) {
        s->seed = options->first_seed + i;
        (void)snprintf(crash_message, sizeof crash_message, "sley: " SLEY__FAILURE "\n",
                       SLEY__FAILURE_OF(s, "crashed"));
        result = try_seed(s, options, !options->no_repeats && i % SEEDS_PER_REPEAT == 0);
    }
    sley__stack_store_free(&s->stacks);
    sley__crash_message(NULL);
    return result;
}

int64_t sley_sim_search(sley_task_fn *test, void *arg, const sley_sim_search_options *options)
{
    sley_sim_search_options chosen = options ? *options : (sley_sim_search_options){0};
    int64_t only = sley__seed_from_environment();
    int64_t first = chosen.first_seed ? chosen.first_seed : 1;
    int64_t count = chosen.seeds ? chosen.seeds : SEEDS;
    if (only < 0 || !sley__options_known(options))
        return -EINVAL;
    if (!test || first < 0 || count < 0 || count - 1 > INT64_MAX - first || chosen.limit < 0) {
        sley_log("%s needs a test, seeds from 1 to INT64_MAX, and no negative limit", __func__);
        return -EINVAL;
    }
    if (sley__tls.loop) {
        sley_log("%s opens a loop for each seed: call sley_loop_close first", __func__);
        return -EBUSY;
    }
    chosen.first_seed = only ? only : first;
    chosen.seeds = only ? 1 : count;
    sley__search s = {.test = test,
                      .arg = arg,
                      .limit = chosen.limit ? chosen.limit : LIMIT,
                      .audits = chosen.cancel_anywhere || chosen.fail_anywhere};
    return try_seeds(&s, &chosen);
}
