/* Carries out the polls that wait for a handle to be signalled.
 *
 * A port cannot wait for a handle, so the system's thread pool does, and wakes the loop. Which
 * handles are signalled the loop finds out for itself. A tick therefore sees all that were
 * signalled when it began, however late the pool is, and no packet points at a wait. */
#include "platform/windows/backend/handle_waits.h"

#include "platform/io/counters.h"
#include "platform/windows/backend/socket_polls.h"
#include "platform/windows/io/pipe_end.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { RECHECK_PERIOD_MS = 50 };

typedef struct handle_wait {
    sley__link link;
    sley__request *poll; /* Whose `data` points here. */
    int events;
    sley__pipe_end *pipe; /* Or NULL. */
    HANDLE handle;        /* NULL if the pipe has to be checked from time to time. */
    PTP_WAIT waker;
    HANDLE port;
    /* The waker fires once. The handle may be reset before the loop has seen it signalled, so the
     * waker itself records that it has to be set again. */
    atomic_bool waker_is_set;
} handle_wait;

static SRWLOCK checks;

void sley__handle_checks_pause(void) { AcquireSRWLockExclusive(&checks); }
void sley__handle_checks_resume(void) { ReleaseSRWLockExclusive(&checks); }

static handle_wait *wait_at(sley__link *link)
{
    return sley__container_of(link, handle_wait, link);
}

static void CALLBACK wake_loop(PTP_CALLBACK_INSTANCE instance, void *arg, PTP_WAIT waker,
                               TP_WAIT_RESULT result)
{
    (void)instance, (void)waker, (void)result;
    handle_wait *w = arg;
    w->waker_is_set = false;
    (void)PostQueuedCompletionStatus(w->port, 0, SLEY__PACKET_WAKE, NULL);
}

void sley__pool_wait_close(PTP_WAIT wait)
{
    SetThreadpoolWait(wait, NULL, NULL);
    WaitForThreadpoolWaitCallbacks(wait, TRUE);
    CloseThreadpoolWait(wait);
}

static void destroy(sley__handle_waits *waits, handle_wait *w)
{
    sley__list_remove(&waits->waits, &w->link);
    sley__pool_wait_close(w->waker);
    if (w->pipe) {
        sley__pipe_end_leave(w->pipe, w->events);
        sley__pipe_end_unref(w->pipe);
    }
    free(w);
}

/* Answers the poll, or for a pipe that is not ready, waits on. */
static void settle(sley__handle_waits *waits, handle_wait *w)
{
    sley__request *poll = w->poll;
    int result = w->pipe ? sley__pipe_end_poll(w->pipe, poll->events, &w->handle) : POLLIN;
    w->waker_is_set = false;
    if (result == 0)
        return;
    sley__handle_waits_cancel(waits, poll);
    sley__readiness_answer(waits->requests, poll, result);
}

int sley__handle_waits_add(sley__handle_waits *waits, sley__request *poll)
{
    handle_wait *w = malloc(sizeof *w);
    PTP_WAIT waker = w ? CreateThreadpoolWait(wake_loop, w, NULL) : NULL;
    if (!waker) {
        free(w);
        return -ENOMEM;
    }
    *w = (handle_wait){.poll = poll,
                       .events = poll->events,
                       .handle = sley__handle_of(poll->fd),
                       .waker = waker,
                       .port = waits->port};
    poll->data = w;
    sley__list_push(&waits->waits, &w->link);
    if (poll->events != SLEY__POLL_SIGNALLED && (w->pipe = sley__pipe_end_find(poll->fd))) {
        sley__pipe_end_join(w->pipe, poll->events);
        settle(waits, w);
    }
    return 0;
}

void sley__handle_waits_cancel(sley__handle_waits *waits, sley__request *poll)
{
    destroy(waits, (handle_wait *)poll->data);
    poll->data = NULL;
}

DWORD sley__handle_waits_prepare_sleep(sley__handle_waits *waits)
{
    DWORD limit_ms = INFINITE;
    sley__list_for_each (link, &waits->waits) {
        handle_wait *w = wait_at(link);
        if (!w->handle)
            limit_ms = RECHECK_PERIOD_MS;
        else if (!atomic_exchange(&w->waker_is_set, true))
            SetThreadpoolWait(w->waker, w->handle, NULL);
    }
    return limit_ms;
}

/* Windows names the first handle that is signalled, so the search goes on behind that. If one is
 * not valid, or stands there twice, the call fails, and each is tried alone. */
static void check_batch(sley__handle_waits *waits, handle_wait *batch[], const HANDLE handles[],
                        DWORD count)
{
    for (DWORD next = 0; next < count; next++) {
        sley__tls.counters.calls++;
        AcquireSRWLockShared(&checks);
        DWORD first = WaitForMultipleObjects(count - next, handles + next, FALSE, 0);
        ReleaseSRWLockShared(&checks);
        if (first == WAIT_TIMEOUT)
            return;
        if (first != WAIT_FAILED)
            next += first;
        if (first != WAIT_FAILED || WaitForSingleObject(handles[next], 0) != WAIT_TIMEOUT)
            settle(waits, batch[next]);
    }
}

void sley__handle_waits_check(sley__handle_waits *waits)
{
    handle_wait *batch[MAXIMUM_WAIT_OBJECTS];
    HANDLE handles[MAXIMUM_WAIT_OBJECTS];
    for (sley__link *link = waits->waits.first; link;) {
        DWORD count = 0;
        while (link && count < MAXIMUM_WAIT_OBJECTS) {
            handle_wait *w = wait_at(link);
            link = link->next;
            if (!w->handle) {
                settle(waits, w);
                continue;
            }
            batch[count] = w;
            handles[count++] = w->handle;
        }
        check_batch(waits, batch, handles, count);
    }
}

void sley__handle_waits_close(sley__handle_waits *waits)
{
    while (!sley__list_empty(&waits->waits))
        destroy(waits, wait_at(waits->waits.first));
}
