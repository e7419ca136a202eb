/* Shapes that run the examples' own code, unchanged. */
#include "shapes.h"

#include "../../examples/aggregator/server.h"
#include "../../tests/sim/aggregator_trial.h"
#include "../aggregator.h"

static void aggregator(void)
{
    struct aggregator server;
    sley_addr backends[2] = {0};
    for (int i = 0; i < 2; i++) {
        struct sockaddr_in address = backend_address(i, server_port());
        memcpy(&backends[i].storage, &address, backends[i].length = sizeof address);
    }
    sley_ns timeout = SLEY_MS(aggregator_timeout_ms());
    CHECK(aggregator_open(&server, server_address(), backends, timeout) == 0);
    announce_ready();
    CHECK(sley_await(aggregator_serve(&server)) >= 0);
}

static void sim_aggregator(void)
{
    for (;; count_ops(given.count)) {
        struct trial_counts counts = {0};
        sley_sim_search_options options = {.seeds = given.count};
        CHECK(sley_sim_search(aggregator_trial, &counts, &options) == 0);
        /* The search may run some seeds twice. */
        CHECK(counts.answers >= given.count * TRIAL_REQUESTS &&
              counts.answers % TRIAL_REQUESTS == 0);
    }
}

const shape example_shapes[] = {
    {"aggregator", .task = aggregator},
    {"sim-aggregator", .first = sim_aggregator},
    {0},
};
