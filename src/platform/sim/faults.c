/* The rules that say what goes wrong between which places. */
#include "platform/sim/world.h"

#include <errno.h>
#include <stdlib.h>

#define LEAST_LATENCY SLEY_US(5)
#define USUAL_JITTER SLEY_US(20)

typedef sley__sim_rule rule;

static rule *rule_at(sley__link *link) { return sley__container_of(link, rule, link); }

static bool lies_in(const sley__place *pattern, const sley__place *place)
{
    return (!pattern->port || pattern->port == place->port) &&
           (sley__host_is_any(&pattern->host) || IN6_ARE_ADDR_EQUAL(&pattern->host, &place->host));
}

static bool leads(const sley__place patterns[2], const sley__place *from, const sley__place *to)
{
    return lies_in(&patterns[0], from) && lies_in(&patterns[1], to);
}

bool sley__places_between(const sley__place patterns[2], const sley__place *a, const sley__place *b)
{
    return leads(patterns, a, b) || leads(patterns, b, a);
}

const sley_sim_faults *sley__sim_faults(const sley__place *from, const sley__place *to)
{
    static const sley_sim_faults none;
    sley__list_for_each (link, &sley__sim->rules)
        if (leads(rule_at(link)->places, from, to))
            return &rule_at(link)->faults;
    return &none;
}

sley_ns sley__sim_latency(const sley_sim_faults *faults)
{
    return LEAST_LATENCY + faults->delay + sley__sim_up_to(USUAL_JITTER + faults->jitter);
}

bool sley__sim_parted(const sley__place *a, const sley__place *b)
{
    sley__list_for_each (link, &sley__sim->partitions)
        if (sley__places_between(rule_at(link)->places, a, b))
            return true;
    return false;
}

void sley__sim_rules_remove(sley__list *rules, const sley__place places[2], bool either_way)
{
    sley__list all = sley__list_take(rules);
    for (sley__link *link; (link = sley__list_pop(&all));) {
        const sley__place *own = rule_at(link)->places;
        if (leads(places, &own[0], &own[1]) || (either_way && leads(places, &own[1], &own[0])))
            free(rule_at(link));
        else
            sley__list_push(rules, link);
    }
}

/* The rules that it hides are dropped, so a program may set faults for ever. */
int sley__sim_rules_add(sley__list *rules, const rule *wanted)
{
    rule *added = malloc(sizeof *added);
    if (!added)
        return -ENOMEM;
    *added = *wanted;
    sley__sim_rules_remove(rules, wanted->places, false);
    sley__list_push_front(rules, &added->link);
    return 0;
}
