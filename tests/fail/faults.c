/* Counts sley's calls, and picks those that fail. */
#include "faults.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>

enum { MOST_ERRNO = 1023 };

static atomic_uint armed_kinds;
static atomic_long calls_left, repeat, most_failures;
static _Atomic(const char *) first_name;
static _Atomic(const void *) first_caller;
static atomic_bool given[MOST_ERRNO + 1];

void faults_arm(unsigned kinds, long nth, long period)
{
    first_name = NULL;
    calls_left = nth;
    repeat = period;
    armed_kinds = kinds;
}

void faults_limit(long most) { most_failures = most; }

void faults_disarm(void) { armed_kinds = 0; }

bool faults_armed(void) { return armed_kinds != 0; }

struct fault fault_first(void) { return (struct fault){first_name, first_caller}; }

bool fault_gave(int error) { return error > 0 && error <= MOST_ERRNO && given[error]; }

bool fault_strikes(fault_kind kind, int error, const char *name, const void *caller)
{
    if (!(armed_kinds & kind))
        return false;
    long past = -(--calls_left);
    if (past == 0) {
        first_caller = caller;
        first_name = name;
    } else if (past < 0 || repeat == 0 || past % repeat != 0 ||
               (most_failures && past / repeat >= most_failures)) {
        return false;
    }
    if (kind != FAULT_HICCUP)
        given[error] = true;
    errno = error;
    return true;
}
