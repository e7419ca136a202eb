/* The checks for common mistakes that SLEY_DEBUG turns on. inspect/mistake.c makes the reports. */
#ifndef SLEY_CORE_OP_MISTAKE_H
#define SLEY_CORE_OP_MISTAKE_H

#include "core/op/op.h"

/* As sley_log_mistake(), for the place where `op` was made. Only under SLEY_DEBUG. */
SLEY__COLD void sley__report_mistake_in(sley_op *op, const char *advice);

/* Whether the result of an op that has not started goes anywhere but to its parent. */
SLEY__COLD bool sley__op_result_is_kept(const sley_op *op);

SLEY__COLD void sley__report_if_bare(sley_ns duration);

/* For a duration that a user gives: it may be a number that lacks its unit. */
SLEY__INLINE void sley__check_duration(sley_ns duration)
{
    if (sley__unlikely(sley__op_watch))
        sley__report_if_bare(duration);
}

#endif
