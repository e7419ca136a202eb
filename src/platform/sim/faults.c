/* The rules that say what goes wrong between which endpoints. */
#include "platform/sim/world.h"

#include <errno.h>
#include <stdlib.h>

#define LEAST_LATENCY SLEY_US(5)
#define USUAL_JITTER SLEY_US(20)

typedef sley__sim_rule rule;

static rule *rule_at(sley__link *link) { return sley__container_of(link, rule, link); }

static bool matches(const sley__sim_endpoint *pattern, const sley__sim_endpoint *endpoint)
{
    return (!pattern->port || pattern->port == endpoint->port) &&
           (sley__sim_host_is_any(&pattern->host) ||
            IN6_ARE_ADDR_EQUAL(&pattern->host, &endpoint->host));
}

static bool matches_route(const sley__sim_endpoint patterns[2], const sley__sim_endpoint *from,
                          const sley__sim_endpoint *to)
{
    return matches(&patterns[0], from) && matches(&patterns[1], to);
}

bool sley__sim_endpoints_between(const sley__sim_endpoint patterns[2], const sley__sim_endpoint *a,
                                 const sley__sim_endpoint *b)
{
    return matches_route(patterns, a, b) || matches_route(patterns, b, a);
}

const sley_sim_faults *sley__sim_faults(const sley__sim_endpoint *from,
                                        const sley__sim_endpoint *to)
{
    static const sley_sim_faults none;
    sley__list_for_each (link, &sley__sim->rules)
        if (matches_route(rule_at(link)->endpoints, from, to))
            return &rule_at(link)->faults;
    return &none;
}

sley_ns sley__sim_latency(const sley_sim_faults *faults)
{
    return LEAST_LATENCY + faults->delay + sley__sim_up_to(USUAL_JITTER + faults->jitter);
}

bool sley__sim_partitioned(const sley__sim_endpoint *a, const sley__sim_endpoint *b)
{
    sley__list_for_each (link, &sley__sim->partitions)
        if (sley__sim_endpoints_between(rule_at(link)->endpoints, a, b))
            return true;
    return false;
}

void sley__sim_rules_remove(sley__list *rules, const sley__sim_endpoint endpoints[2],
                            bool either_way)
{
    sley__list all = sley__list_take(rules);
    for (sley__link *link; (link = sley__list_pop(&all));) {
        const sley__sim_endpoint *own = rule_at(link)->endpoints;
        if (matches_route(endpoints, &own[0], &own[1]) ||
            (either_way && matches_route(endpoints, &own[1], &own[0])))
            free(rule_at(link));
        else
            sley__list_push(rules, link);
    }
}

/* The earlier rules that the new one hides are dropped, so a program may set faults for ever. */
int sley__sim_rules_add(sley__list *rules, const rule *wanted)
{
    rule *added = malloc(sizeof *added);
    if (!added)
        return -ENOMEM;
    *added = *wanted;
    sley__sim_rules_remove(rules, wanted->endpoints, false);
    sley__list_push_front(rules, &added->link);
    return 0;
}
