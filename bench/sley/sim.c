/* The case that searches seeds on the simulated back end. */
#include "cases.h"

#include "../../tests/sim/aggregator_trial.h"

static double sim_aggregator(long n)
{
    struct trial_counts counts = {0};
    sley_sim_search_options options = {.seeds = n / 1000};
    int64_t t = now_ns();
    CHECK(sley_sim_search(aggregator_trial, &counts, &options) == 0);
    CHECK(counts.answers == options.seeds * TRIAL_REQUESTS);
    return ns_per_op(t, options.seeds);
}

const bench_case sim_cases[] = {{.name = "sim-aggregator", .measure = sim_aggregator}, {0}};
