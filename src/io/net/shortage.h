/* Waits out a server's shortage of memory or descriptors, with no need for either. */
#ifndef SLEY_IO_NET_SHORTAGE_H
#define SLEY_IO_NET_SHORTAGE_H

#include <sley/time.h>

#include <stdatomic.h>

#define SLEY__SHORTAGE_PAUSE SLEY_MS(100)

/* One server's state, which the threads of its connections share. Ready when zeroed. */
typedef struct sley__shortage {
    _Atomic sley_ns quiet_until;
} sley__shortage;

/* Tells whether an op that gave `result` may succeed once others have freed something. */
bool sley__is_shortage(ssize_t result);

/* Logs `error` if it begins a shortage. */
void sley__shortage_report(sley__shortage *shortage, ssize_t error);

/* From a task: reports `error`, and waits until it is time to try again. Gives 0 or -ECANCELED. */
ssize_t sley__shortage_pause(sley__shortage *shortage, ssize_t error);

#endif
