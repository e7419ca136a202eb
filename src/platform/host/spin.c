/* Decides whether a thread spins before it sleeps. */
#include "platform/host/spin.h"

#include "platform/host/thread.h"

#define QUICK SLEY_US(200)

/* A sleep costs a microsecond or more, so spins in vain add a few percent at most. */
enum { MOST_PENALTY = 2047 };

void sley__spin_woken(sley__spin *spin, sley_ns began)
{
    if (!began || sley__clock_steady() - began >= QUICK)
        return;
    if (!spin->cpus)
        spin->cpus = sley__usable_cpus();
    spin->on = spin->cpus > 1;
}

void sley__spin_in_vain(sley__spin *spin)
{
    unsigned doubled = 2U * spin->penalty + 1;
    spin->on = false;
    spin->to_sit_out = spin->penalty;
    spin->penalty = (uint16_t)(doubled < MOST_PENALTY ? doubled : MOST_PENALTY);
}
