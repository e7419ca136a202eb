/* One loop's part of a server: its idle connections, which share one alarm, and its Date. */
#ifndef SLEY_WEB_WORKER_H
#define SLEY_WEB_WORKER_H

#include "protocol.h"

#include <stdatomic.h>

/* A connection's place among the idle ones. A timeout and a wait for draining of its own would
 * double what an idle connection takes. */
typedef struct sley__web_idler {
    struct sley__web_idler *older, *newer; /* NULL unless it is listed. */
    sley_ns since;
    sley_stream *stream; /* The worker closes it to end the wait, and sets this to NULL. */
    const void *input;   /* The target of the peek that waits. */
} sley__web_idler;

typedef struct sley__web_worker {
    struct sley__web_worker *next;
    const sley__web_site *site;
    sley_executor *executor;
    atomic_size_t connections;
    sley__web_idler idle; /* The head of a ring, whose `newer` is the oldest. */
    sley_alarm alarm;
    bool alarm_is_set;
    sley__web_date date;
} sley__web_worker;

/* Workers are added from any thread, and stay until the server has ended. */
typedef struct sley__web_server {
    sley__web_site site;
    _Atomic(sley__web_worker *) workers;
} sley__web_server;

/* Counts a connection on the calling thread's worker, and returns that; or NULL for no memory. */
sley__web_worker *sley__web_worker_join(sley__web_server *server);
void sley__web_worker_leave(sley__web_worker *worker);

void sley__web_idle_begin(sley__web_worker *worker, sley__web_idler *idler);

/* No effect unless `idler` is listed. */
static inline void sley__web_idle_end(sley__web_idler *idler)
{
    if (!idler->older)
        return;
    idler->older->newer = idler->newer;
    idler->newer->older = idler->older;
    idler->older = idler->newer = NULL;
}

/* Once the server drains: starts closing the idle connections of each worker, on its own loop. */
void sley__web_workers_drain(sley__web_server *server);

/* Once all connections, and what sley__web_workers_drain() started, have ended. */
void sley__web_workers_free(sley__web_server *server);

/* For sley_serve_ops(), with the server as its `arg`. It is in connection.c. */
sley_op *sley__web_connection(sley_stream *s, void *server);

#endif
