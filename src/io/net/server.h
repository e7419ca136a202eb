/* What a server's op shares with its connections, which may run on other threads. */
#ifndef SLEY_IO_NET_SERVER_H
#define SLEY_IO_NET_SERVER_H

#include "core/op/scope.h"
#include "core/op/waiter.h"
#include "io/net/shortage.h"

#include <sley/event.h>
#include <sley/tcp.h>

/* It lies in the server's op, which ends after its connections. */
typedef struct sley__server {
    sley_serve_op_fn *make;
    void *arg;
    size_t max_connections;
    atomic_size_t open;    /* Connections. They are counted only under a limit. */
    atomic_size_t stalled; /* Connections that are accepted, and wait out a shortage. */
    sley_event room;       /* Set when either count has fallen. */
    sley__shortage shortage;
} sley__server;

/* ---- serve_connection.c ---- */

/* Makes the scope of one connection, which has no stream yet. NULL if there is no memory. */
sley_op *sley__served_new(sley__server *server);

/* Gives it its stream, which it closes when it ends or is discarded. */
void sley__served_take(sley_op *op, sley_stream *s);

/* ---- serve_drain.c ---- */

/* Tells the ops inside a server that its grace has begun. Ready when zeroed. */
typedef struct sley__drain {
    sley__context_value entry;
    sley__wait_list waits;
    atomic_bool begun;
} sley__drain;

/* Lets all that runs in `scope`, which is starting, find `drain`. */
void sley__drain_attach(sley__drain *drain, sley__scope *scope);
void sley__drain_begin(sley__drain *drain);

#endif
