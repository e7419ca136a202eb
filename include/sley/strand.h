/* Strands: one thing at a time, with no lock in the user's code. */
#ifndef SLEY_STRAND_H
#define SLEY_STRAND_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** An executor that runs its callbacks, its handlers and the turns of its tasks one at a time.
 * While one of its tasks is parked, its other work runs. It moves between a pool's workers only
 * while it has no started op, and no socket that was first used in it is open. Every call works
 * from any thread. */
typedef struct sley_strand sley_strand;

/** Makes a strand that runs on `inner`: a loop, a pool or another strand.
 *
 * Returns: 0; -ENOMEM; -EINVAL, with a log line, if `out` or `inner` is NULL; -E2BIG, logged, if
 *          that would nest strands more than 32 deep. */
SLEY_API int sley_strand_create(sley_strand **out, sley_executor *inner);

/** The strand's executor, valid until the strand is destroyed. After that, the work that the strand
 * still runs may go on using it. */
SLEY_API sley_executor *sley_strand_executor(sley_strand *strand);

/** Releases the strand, without waiting. What is queued or started still runs. NULL is ignored. */
SLEY_API void sley_strand_destroy(sley_strand *strand);

SLEY_END_DECLS

#endif
