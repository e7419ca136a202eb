/* Runs a test over many seeds. */
#include "base/options.h"
#include "core/loop/loop.h"
#include "platform/host/replay.h"
#include "platform/sim/sim.h"

#include <sley/combine.h>
#include <sley/future.h>
#include <sley/library.h>
#include <sley/sim.h>

#include <stdio.h>

enum { SEEDS = 1000, COMMAND_SIZE = 256 };
#define LIMIT SLEY_S(86400)

#define FAILURE "seed %lld %s; replay it with: SLEY_SEED=%lld %s"

typedef struct search {
    sley_task_fn *test;
    void *arg;
    sley_ns limit;
    sley__stacks stacks; /* Pass from loop to loop: mapping them would take most of the time. */
    char command[COMMAND_SIZE];
    char crash_message[COMMAND_SIZE + 128];
} search;

/* It comes before the loop closes, which a failed test may keep from ever ending. */
static void report(const search *s, long long seed, bool ended, ssize_t result)
{
    char how[128];
    if (!ended)
        (void)snprintf(how, sizeof how, "did not end within %g s of virtual time",
                       (double)s->limit / 1e9);
    else if (result < 0)
        (void)snprintf(how, sizeof how, "failed: %s", sley_strerror(result));
    else
        (void)snprintf(how, sizeof how, "failed with %zd", result);
    sley_log(FAILURE, seed, how, seed, s->command);
}

/* Gives what the search does. */
static int64_t try_seed(search *s, int64_t seed)
{
    (void)snprintf(s->crash_message, sizeof s->crash_message, "sley: " FAILURE "\n",
                   (long long)seed, "crashed", (long long)seed, s->command);
    int error = sley_loop_open(&(sley_loop_options){.backend = "sim", .seed = seed});
    if (error)
        return error;
    sley__stacks_borrow(sley__tls.loop, &s->stacks);
    sley_future *run = sley_spawn(sley_task(s->test, s->arg));
    ssize_t result = 0;
    /* Shielded, since the test may cancel the root scope, which this await is part of. */
    sley_op *wait = sley_shield(SLEY_FOREVER, sley_timeout(s->limit, sley_join(run)));
    if (!run || !wait) { /* That is no verdict on the seed. */
        sley_discard(wait);
        sley_future_release(run);
        sley_loop_close();
        return -ENOMEM;
    }
    sley_await(wait);
    bool ended = sley_future_done(run, &result);
    if (!ended || result != 0)
        report(s, seed, ended, result);
    sley_future_release(run);
    sley_loop_close();
    return ended && result == 0 ? 0 : seed;
}

static int64_t try_seeds(search *s, int64_t first, int64_t count)
{
    sley__command_line(s->command, sizeof s->command);
    sley__crash_message(s->crash_message);
    int64_t result = 0;
    for (int64_t i = 0; i < count && result == 0; i++)
        result = try_seed(s, first + i);
    sley__stacks_unmap(&s->stacks);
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
    search s = {.test = test, .arg = arg, .limit = chosen.limit ? chosen.limit : LIMIT};
    return only ? try_seeds(&s, only, 1) : try_seeds(&s, first, count);
}
