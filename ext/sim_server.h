/* Hands calls to the op that stands in for a library's servers on the simulation. The libraries
 * here that use it are each built alone, so it is all inline.
 *
 * A caller may be on any loop. A simulation's loops take turns on one thread, so there is no lock.
 */
#ifndef SLEY_EXT_SIM_SERVER_H
#define SLEY_EXT_SIM_SERVER_H

#include <sley/sley.h>

/* The first member of a library's own record of a call. */
typedef struct sley__sim_call {
    struct sley__sim_call *next;
    /* The server's side, as a task in the server's scope. It goes on if the caller gives up. */
    sley_task_fn *answer;
    /* Called once `answer` has ended, or in its place if that cannot run. */
    sley_fn *finish;
} sley__sim_call;

/* The first member of a library's sley_sim_local(). */
typedef struct sley__sim_server {
    enum { SLEY__SIM_NEVER_SERVED, SLEY__SIM_SERVING, SLEY__SIM_STOPPED } state;
    sley__sim_call *first, *last;
    sley_event called;
} sley__sim_server;

/* How long a message travels: as on the simulated network without faults. */
static inline sley_op *sley__sim_travel(void)
{
    return sley_sleep(SLEY_US(5) + (sley_ns)sley_sim_random(SLEY_US(20)));
}

/* Gives 0, and `finish` is called later; -ECONNREFUSED if the server has stopped; -ENOTSUP if there
 * has been none; or -ENOMEM for a NULL `server`. */
static inline int sley__sim_server_call(sley__sim_server *server, sley__sim_call *call)
{
    if (!server)
        return -ENOMEM;
    if (server->state != SLEY__SIM_SERVING)
        return server->state == SLEY__SIM_STOPPED ? -ECONNREFUSED : -ENOTSUP;
    call->next = NULL;
    *(server->first ? &server->last->next : &server->first) = call;
    server->last = call;
    sley_event_set(&server->called, 0);
    return 0;
}

/* Whether the op of that `name` may serve: 0, or its result. */
static inline int sley__sim_server_check(const sley__sim_server *server, const char *name)
{
    if (!sley_sim_seed()) {
        sley_log("%s needs a simulation: set SLEY_BACKEND=sim, or use sley_sim_search", name);
        return -ENOTSUP;
    }
    if (server && server->state == SLEY__SIM_SERVING) {
        sley_log("%s is running already: a simulation has one, for all hosts", name);
        return -EBUSY;
    }
    return server ? 0 : -ENOMEM;
}

/* For a task that is the body of a scope. Starts each call there, until it is cancelled. */
static inline ssize_t sley__sim_server_run(sley__sim_server *server)
{
    ssize_t status = 0;
    server->state = SLEY__SIM_SERVING;
    while (status == 0) {
        status = sley_await(sley_event_wait(&server->called));
        if (status < 0)
            server->state = SLEY__SIM_STOPPED;
        sley_event_reset(&server->called);
        for (sley__sim_call *call; (call = server->first);) {
            server->first = call->next;
            if (status < 0)
                call->finish(call);
            else
                (void)sley_start(sley_finally(sley_task(call->answer, call), call->finish, call));
        }
    }
    sley_scope_cancel(0); /* After a failure, the calls must not hold the op's result back. */
    return status;
}

#endif
