/* Carries out the polls that wait for a handle to be signalled: a timer, a child or a pipe's event.
 */
#ifndef SLEY_PLATFORM_WINDOWS_BACKEND_HANDLE_WAITS_H
#define SLEY_PLATFORM_WINDOWS_BACKEND_HANDLE_WAITS_H

#include "platform/io/readiness.h"
#include "platform/windows/host/handle.h"

/* As the events of a poll: its descriptor is a handle that stays signalled until it is reset. */
enum { SLEY__POLL_SIGNALLED = 0x8000 };

/* It is ready with `port` and `requests` set, and the rest zeroed. */
typedef struct sley__handle_waits {
    HANDLE port;
    sley__readiness *requests;
    sley__list waits;
} sley__handle_waits;

/* Takes a poll for SLEY__POLL_SIGNALLED, or of a pipe. Gives 0 or a negative errno. */
int sley__handle_waits_add(sley__handle_waits *waits, sley__request *poll);

/* Whether `request` is here, and not yet due. */
static inline bool sley__waits_for_handle(const sley__request *request)
{
    return request->kind == SLEY__REQUEST_POLL && request->data;
}

void sley__handle_waits_cancel(sley__handle_waits *waits, sley__request *poll);

/* Before a sleep: has each signal post a packet. Gives how long the sleep may last, since some
 * changes of a pipe signal nothing. */
DWORD sley__handle_waits_prepare_sleep(sley__handle_waits *waits);

/* Makes the polls due whose handles are signalled. */
void sley__handle_waits_check(sley__handle_waits *waits);

/* Drops the polls that are left. */
void sley__handle_waits_close(sley__handle_waits *waits);

/* Ends a wait of the system's thread pool. On return its callback is not running. */
void sley__pool_wait_close(PTP_WAIT wait);

/* No loop checks its handles between these two calls. They are for a thread that cannot help
 * resetting an event for a moment, so that a wait for that event does not lose to its timeout. */
void sley__handle_checks_pause(void);
void sley__handle_checks_resume(void);

#endif
