/* Decides whether a thread spins before it sleeps. */
#include "platform/host/spin.h"

#define QUICK_WAKE_UP SLEY_US(200)

/* A sleep costs a microsecond or more, so failed spins add a few percent at most. */
enum { MOST_PENALTY = 2047 };

void sley__spin_woken(sley__spin *spin, sley_ns began)
{
    if (!began || sley__clock_real() - began >= QUICK_WAKE_UP)
        return;
    if (!spin->cpus)
        spin->cpus = sley__usable_cpus();
    spin->on = spin->cpus > 1;
}

void sley__spin_failed(sley__spin *spin)
{
    unsigned doubled = 2U * spin->penalty + 1;
    spin->on = false;
    spin->sleeps_to_skip = spin->penalty;
    spin->penalty = (uint16_t)(doubled < MOST_PENALTY ? doubled : MOST_PENALTY);
}
