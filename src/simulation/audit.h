/* Disturbs a run at one point, and finds the ops and handles that the run never frees. */
#ifndef SLEY_SIMULATION_AUDIT_H
#define SLEY_SIMULATION_AUDIT_H

#include "base/table.h"
#include "inspect/text.h"
#include "memory/audit_hooks.h"

#include <sley/future.h>

enum { SLEY__AUDIT_FRAMES = 8 };

/* The points of a run are numbered from 1. A wait has two: its beginning and its end. */
typedef struct sley__audit_points {
    uint64_t waits, records;
} sley__audit_points;

/* The owner zeroes it, and sets the first group of members. */
struct sley__audit {
    sley__audit_points chosen; /* Where to cancel the test, and where to fail. 0 for nowhere. */
    /* It is called if a disturbed run allocates `spin_records` within a virtual second. */
    void (*report_spin)(sley__audit *audit);
    uint64_t spin_records;
    bool counting; /* The test is under way. */

    sley_loop *home;
    sley_future *test;
    sley__audit_points passed;
    sley_ns spin_checked_at;
    bool disturbed;
    uintptr_t disturbed_in[SLEY__AUDIT_FRAMES];
    sley__table live_by_address;
    sley__list live; /* Oldest first. */
};

/* Audits the calling thread's loop, which has no task yet, and the rest of its simulation. */
void sley__audit_begin(sley__audit *audit);

/* Gives the audit the future to cancel. The chosen wait may have come while that was spawned. */
void sley__audit_set_test(sley__audit *audit, sley_future *test);

/* Each adds lines: on how the run was disturbed, if it was, and on what has not been freed. */
void sley__audit_describe_disturbance(const sley__audit *audit, sley__text *text);
void sley__audit_describe_leaks(const sley__audit *audit, sley__text *text);

/* After the simulation has ended. */
void sley__audit_end(sley__audit *audit);

#endif
