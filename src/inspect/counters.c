/* Reads the counters of a loop or a pool, each loop in a turn of its own. */
#include "platform/io/counters.h"
#include "core/executor/pool.h"
#include "core/loop/loop.h"

#include <sley/combine.h>
#include <sley/inspect.h>
#include <sley/library.h>

#include <stdlib.h>

static size_t length_of(const sley__queue *queue)
{
    size_t length = 0;
    for (const sley__job *job = queue->first; job; job = job->next)
        length++;
    return length;
}

/* Timing each sleep would slow every wake-up, so a loop starts doing it at its first reading. For
 * the time before that, the thread's CPU time counts as busy time. */
static void read_times(sley_counters *out, sley__inspect_state *inspect, sley_ns now)
{
    out->elapsed_ns = now - inspect->opened_at;
    if (!inspect->times_sleep) {
        sley_ns used = sley__clock_thread_cpu() - inspect->cpu_at_open;
        inspect->asleep = used < out->elapsed_ns ? out->elapsed_ns - used : 0;
        inspect->times_sleep = true;
    }
    out->busy_ns = out->elapsed_ns - inspect->asleep;
}

typedef struct probe {
    sley_op op;
    sley_counters *out;
    sley_ns sent_at;
} probe;

static ssize_t probe_start(sley_op *op, sley_loop *loop)
{
    const probe *self = (probe *)op;
    sley_ns now = sley__clock_steady();
    *self->out = (sley_counters){
        .loops = 1,
        .turns = loop->turns,
        .tasks = sley__stacks_in_use(&loop->stacks),
        .queued = length_of(&loop->tick) + length_of(&loop->ready),
        .system_calls = sley__tls.counters.calls,
        .bytes_received = sley__tls.counters.received,
        .bytes_sent = sley__tls.counters.sent,
        .lag_ns = now - self->sent_at,
    };
    read_times(self->out, &loop->inspect, now);
    return 0;
}

static sley_op *probe_new(sley_executor *loop, sley_counters *out)
{
    static const sley__op_class cls = {.name = "counters", .start = probe_start};
    probe *self = sley__op_new(&cls, sizeof *self);
    if (self) {
        self->out = out;
        self->sent_at = sley__clock_steady();
    }
    return sley_on(loop, (sley_op *)self);
}

static void add(sley_counters *sum, const sley_counters *part)
{
    sum->loops += part->loops;
    sum->turns += part->turns;
    sum->tasks += part->tasks;
    sum->queued += part->queued;
    sum->system_calls += part->system_calls;
    sum->bytes_received += part->bytes_received;
    sum->bytes_sent += part->bytes_sent;
    sum->elapsed_ns += part->elapsed_ns;
    sum->busy_ns += part->busy_ns;
    sum->lag_ns = part->lag_ns > sum->lag_ns ? part->lag_ns : sum->lag_ns;
}

typedef struct reading {
    sley_executor *loop;
    sley_counters counters;
} reading;

static ssize_t read_workers(sley_counters *sum, reading readings[], size_t count)
{
    sley_op **probes = calloc(count + 1, sizeof *probes);
    for (size_t i = 0; probes && i < count; i++)
        probes[i] = probe_new(readings[i].loop, &readings[i].counters);
    ssize_t result = probes ? sley_await(sley_all_of_n(probes, count)) : -ENOMEM;
    free(probes);
    for (size_t i = 0; i < count; i++) {
        add(sum, &readings[i].counters);
        sley_executor_unref(readings[i].loop);
    }
    return result;
}

static ssize_t read_pool(sley_counters *sum, sley_pool *pool)
{
    size_t count = 0;
    sley__host_lock(&pool->mutex);
    reading *readings = calloc(pool->worker_count + 1, sizeof *readings);
    size_t taken = pool->posts_taken;
    sum->queued = pool->posts_begun - taken;
    sley__list_for_each (link, &pool->workers) {
        sley__worker *worker = sley__container_of(link, sley__worker, link);
        sum->queued += worker->own.length;
        if (readings)
            readings[count++].loop = sley_executor_ref(&worker->loop->executor);
    }
    sley__host_unlock(&pool->mutex);
    ssize_t result = readings ? read_workers(sum, readings, count) : -ENOMEM;
    free(readings);
    return result;
}

typedef struct request {
    sley_executor *ex;
    sley_counters *out;
} request;

static ssize_t read_counters(void *arg)
{
    const request *r = arg;
    sley_counters sum = {0};
    ssize_t result = r->ex->cls == &sley__pool_class ? read_pool(&sum, (sley_pool *)r->ex)
                                                     : sley_await(probe_new(r->ex, &sum));
    if (result < 0)
        return result;
    sum.busy_share = sum.elapsed_ns > 0 ? (double)sum.busy_ns / (double)sum.elapsed_ns : 0;
    *r->out = sum;
    return 0;
}

sley_op *sley_counters_read(sley_executor *ex, sley_counters *out)
{
    if (ex && out && (ex->cls == &sley__pool_class || ex->cls == &sley__loop_executor_class))
        return sley_task_copy(read_counters, &(request){ex, out}, sizeof(request));
    sley_log("sley_counters_read needs the executor of a loop or a pool, and a place to store");
    return sley__op_ready(-EINVAL);
}
