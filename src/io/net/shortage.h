/* Waits out a server's shortage of memory or descriptors, with no need for either. */
#ifndef SLEY_IO_NET_SHORTAGE_H
#define SLEY_IO_NET_SHORTAGE_H

#include <sley/event.h>

#include <stdatomic.h>

/* One server's state, which the threads of its connections share. Ready when zeroed. */
typedef struct sley__shortage {
    _Atomic sley_ns quiet_until;
    atomic_size_t waiting; /* Connections that are accepted and cannot start yet. */
    sley_event eased;      /* Set when one of those stops waiting. */
} sley__shortage;

/* Tells whether an op that gave `result` may succeed once others have freed something. */
bool sley__is_shortage(ssize_t result);

/* From a task: logs `error` if it begins a shortage, and waits until it is time to try again.
 * Gives 0 or -ECANCELED. */
ssize_t sley__shortage_pause(sley__shortage *shortage, ssize_t error);

/* Wraps `op`, which starts one task, so that it starts only when its loop has a stack for the task
 * and an open back end. Until then it counts as `waiting`. */
sley_op *sley__when_startable(sley__shortage *shortage, sley_op *op);

#endif
