/* Keeps each loop's idle connections, and closes them when their time is up or the server drains.
 */
#include "worker.h"

#include <stdlib.h>

sley__web_worker *sley__web_worker_join(sley__web_server *server)
{
    sley_executor *here = sley_loop_executor(sley_this_loop());
    sley__web_worker *worker = server->workers;
    while (worker && worker->executor != here)
        worker = worker->next;
    if (!worker) {
        if (!(worker = calloc(1, sizeof *worker)))
            return NULL;
        worker->site = &server->site;
        worker->executor = sley_executor_ref(here);
        worker->idle.older = worker->idle.newer = &worker->idle;
        while (!atomic_compare_exchange_weak(&server->workers, &worker->next, worker))
            continue;
    }
    worker->connections++;
    return worker;
}

void sley__web_worker_leave(sley__web_worker *worker)
{
    if (--worker->connections == 0) { /* Another thread may free the worker. */
        sley_alarm_clear(&worker->alarm);
        worker->alarm_is_set = false;
    }
}

/* Closes the connections that have been idle since `time` or longer, except those whose peek has
 * found input and is about to say so. */
static void close_idle(sley__web_worker *worker, sley_ns time)
{
    for (sley__web_idler *idler;
         (idler = worker->idle.newer) != &worker->idle && idler->since <= time;) {
        sley__web_idle_end(idler);
        if (!idler->input) {
            sley_stream *stream = idler->stream;
            idler->stream = NULL;
            sley_stream_close(stream);
        }
    }
}

static void ring(void *arg);

/* The alarm is left set when connections wake, so a busy connection never touches it. */
static void set_alarm(sley__web_worker *worker)
{
    sley_ns limit = worker->site->options.idle_timeout, since = worker->idle.newer->since;
    sley_ns deadline = limit < SLEY_FOREVER - since ? since + limit : SLEY_FOREVER;
    worker->alarm_is_set = worker->idle.newer != &worker->idle &&
                           sley_alarm_set(&worker->alarm, deadline, ring, worker) == 0;
}

static void ring(void *arg)
{
    sley__web_worker *worker = arg;
    close_idle(worker, sley_now() - worker->site->options.idle_timeout);
    set_alarm(worker);
}

void sley__web_idle_begin(sley__web_worker *worker, sley__web_idler *idler)
{
    idler->since = sley_now();
    idler->input = NULL;
    idler->newer = &worker->idle;
    idler->older = worker->idle.older;
    idler->older->newer = worker->idle.older = idler;
    if (!worker->alarm_is_set)
        set_alarm(worker);
}

static ssize_t close_all_idle(void *worker)
{
    close_idle(worker, SLEY_FOREVER);
    return 0;
}

void sley__web_workers_drain(sley__web_server *server)
{
    /* A connection that comes later sees for itself that the server drains. */
    for (sley__web_worker *worker = server->workers; worker; worker = worker->next)
        if (worker->connections != 0)
            (void)sley_start(sley_on(worker->executor, sley_task(close_all_idle, worker)));
}

void sley__web_workers_free(sley__web_server *server)
{
    for (sley__web_worker *worker = server->workers, *next; worker; worker = next) {
        next = worker->next;
        sley_executor_unref(worker->executor);
        free(worker);
    }
}
