/* Sends a cancel request, which travels on a connection of its own. The server closes that
 * connection once it has signalled the process that runs the statement. */
#include "internal.h"

#ifdef LIBPQ_HAS_ASYNC_CANCEL

/* The steps may read certificates, so they are blocking calls. */
static ssize_t take_step(void *request) { return (ssize_t)PQcancelPoll(request); }

ssize_t sley__pg_request_cancel(PGconn *conn)
{
    PGcancelConn *request = PQcancelCreate(conn);
    ssize_t need = PQcancelStart(request) ? PGRES_POLLING_WRITING : PGRES_POLLING_FAILED;
    while (need == PGRES_POLLING_READING || need == PGRES_POLLING_WRITING) {
        need =
            sley_await(sley__pg_polled(PQcancelSocket(request), (PostgresPollingStatusType)need));
        if (need >= 0)
            need = sley_await(sley_blocking(take_step, request));
    }
    PQcancelFinish(request);
    return need == PGRES_POLLING_OK ? 0 : need < 0 ? need : -ENOTCONN;
}

#else

/* Before version 17 there is only PQcancel(), which blocks for as long as the server is silent.
 * sley_blocking() would make the op and its loop wait that out, so the call gets a thread that can
 * be left behind. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct request {
    PGcancel *cancel;
    sley_event done;
    atomic_int users;
} request;

static void request_release(request *self)
{
    if (atomic_fetch_sub(&self->users, 1) > 1)
        return;
    PQfreeCancel(self->cancel);
    free(self);
}

static void *send_request(void *arg)
{
    request *self = arg;
    char why[256];
    sley_event_set(&self->done, PQcancel(self->cancel, why, sizeof why) ? 0 : -ENOTCONN);
    request_release(self);
    return NULL;
}

/* The thread must not take signals that are meant for the program's own threads. */
static int start_thread(request *self)
{
    sigset_t all, before;
    pthread_t thread;
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, NULL, send_request, self);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error == 0)
        (void)pthread_detach(thread);
    return -error;
}

ssize_t sley__pg_request_cancel(PGconn *conn)
{
    request *self = calloc(1, sizeof *self);
    if (!self)
        return -ENOMEM;
    self->cancel = PQgetCancel(conn);
    atomic_init(&self->users, 2);
    ssize_t status = self->cancel ? start_thread(self) : -ENOTCONN;
    if (status == 0)
        status = sley_await(sley_event_wait(&self->done));
    else
        atomic_store(&self->users, 1);
    request_release(self);
    return status;
}

#endif
