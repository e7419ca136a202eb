/* Looks after the messages that arrived with no wait: a later wait or a plain receive may take
 * them, and the rest go to the `unmatched` hook. */
#include "io/demux/demux.h"

#include "core/loop/turn.h"
#include "core/op/op.h"
#include "memory/record.h"

/* Runs behind the tasks that were ready when its messages arrived, and so settles those messages.
 * It is allocated apart from the demux, because a job cannot be taken out of the loop's queue. */
typedef struct sley__settle_job {
    sley__job job;
    sley__link link;
    sley_demux *demux; /* NULL once the job has been withdrawn. */
    uint64_t end;      /* It settles the messages before this position. */
} settle_job;

static settle_job *job_at(sley__link *link)
{
    return link ? sley__container_of(link, settle_job, link) : NULL;
}

/* ---- Taking a held message ---- */

static void remove_message(sley_demux *d, sley__message *message)
{
    if (message->indexed)
        sley__table_remove(&d->held_by_seq, &message->entry);
    sley__message_queue_remove(&d->source->held, message);
}

static void keep_from(sley_demux *d, const sley__message *message)
{
    if (message->position < d->kept_from)
        d->kept_from = message->position;
}

/* Messages are indexed only when a wait starts while they are held, which most never see. */
static void index_new_messages(sley_demux *d)
{
    sley__message_queue *held = &d->source->held;
    sley__link *first = NULL;
    for (sley__link *link = sley__list_last(&held->messages);
         link && sley__message_at(link)->position >= d->indexed_to;
         link = sley__list_before(&held->messages, link))
        first = link;
    for (sley__message *m = sley__message_at(first); m; m = sley__message_at(m->link.next)) {
        uint64_t seq;
        m->indexed = d->options.seq_of(sley__message_data(m), m->size, &seq, d->options.arg);
        if (m->indexed)
            sley__table_add(&d->held_by_seq, &m->entry, seq);
    }
    d->indexed_to = held->next_position;
}

static sley__message *find_held(sley_demux *d, uint64_t seq)
{
    index_new_messages(d);
    sley__entry *entry = sley__table_find(&d->held_by_seq, seq);
    return entry ? sley__container_of(entry, sley__message, entry) : NULL;
}

bool sley__demux_holds_number_of(sley_demux *demux, const void *message, size_t size)
{
    uint64_t seq;
    return demux->options.seq_of(message, size, &seq, demux->options.arg) && find_held(demux, seq);
}

sley__message *sley__demux_take_by_seq(sley_demux *demux, uint64_t seq)
{
    sley__message *message = find_held(demux, seq);
    if (!message)
        return NULL;
    keep_from(demux, message);
    bool hook_comes_first = demux->source->is_ordered && sley__demux_has_hook(&demux->options) &&
                            message != sley__message_queue_oldest(&demux->source->held);
    if (hook_comes_first || sley__table_find(&demux->waits, seq)) {
        demux->has_late_waits = true;
        return NULL;
    }
    remove_message(demux, message);
    return message;
}

sley__message *sley__demux_take_oldest(sley__demux_source *source)
{
    sley_demux *d = source->demux;
    sley__message *message = sley__message_queue_oldest(&source->held);
    if (!message)
        return NULL;
    if (!d) {
        sley__message_queue_remove(&source->held, message);
        return message;
    }
    /* Also if the message is not settled: a receive that loses a race meanwhile will try again. */
    keep_from(d, message);
    if (message->position >= d->settled_to)
        return NULL;
    remove_message(d, message);
    return message;
}

/* ---- Settling ---- */

static bool give_to_late_wait(sley_demux *d, sley_loop *loop, sley__message *message)
{
    ssize_t result;
    sley_op *wait = sley__demux_deliver(d, sley__message_data(message), message->size, &result);
    if (!wait)
        return false;
    sley__demux_store_sender(d->source, message, ((sley__demux_wait *)wait)->from);
    keep_from(d, message);
    remove_message(d, message);
    sley__message_free(message);
    sley__op_end(wait, loop, result);
    return true;
}

static void call_hook(const sley_demux *d, const sley__message *message)
{
    if (d->options.unmatched) {
        d->options.unmatched(sley__message_data(message), message->size, d->options.arg);
        return;
    }
    sley_addr from = {0};
    sley__demux_store_sender(d->source, message, &from);
    d->options.unmatched_from(sley__message_data(message), message->size, &from, d->options.arg);
}

/* The hook may destroy the demux and close the source. */
static void give_to_hook(sley_demux *d, sley_loop *loop, sley__message *message)
{
    remove_message(d, message);
    if (sley__demux_has_hook(&d->options)) {
        sley__call call;
        sley__call_enter(&call, loop, &loop->root);
        call_hook(d, message);
        sley__call_leave(&call, loop);
    }
    sley__message_free(message);
}

/* Gives the job's messages to the hook, as far as no task is expected to come back for them. Tells
 * whether the job has to run again in the next tick. */
static bool give_up_messages(const settle_job *job, sley_loop *loop)
{
    for (sley_demux *d; (d = job->demux) && !d->postponed;) {
        sley__message *message = sley__message_queue_oldest(&d->source->held);
        if (!message) {
            d->kept_from = UINT64_MAX;
            d->has_late_waits = false;
        }
        if (!message || message->position >= job->end)
            break;
        if (d->has_late_waits && give_to_late_wait(d, loop, message))
            continue;
        if (message->position >= d->kept_from) {
            d->kept_from = UINT64_MAX;
            return true;
        }
        give_to_hook(d, loop, message);
    }
    return false;
}

static void queue_job(settle_job *job, sley_loop *loop)
{
    job->end = job->demux->source->held.next_position;
    sley__list_push(&job->demux->settle_jobs, &job->link);
    sley__loop_queue(loop, &job->job);
}

/* Ending an op, like the hook, may destroy the demux, which withdraws the job. */
static void settle(settle_job *job, sley__demux_source *source, sley_loop *loop)
{
    job->demux->settled_to = job->end;
    if (job->demux->postponed == job)
        job->demux->postponed = NULL;
    if (source->serve_receives)
        source->serve_receives(source, loop);
    bool again = give_up_messages(job, loop);
    sley_demux *d = job->demux;
    if (d)
        sley__list_remove(&d->settle_jobs, &job->link);
    if (again)
        queue_job(d->postponed = job, loop);
    else
        sley__record_free(job, sizeof *job);
    /* A full queue had stopped the source, or the end of its input waited for these messages. */
    int status = d ? source->listen(source, loop) : 0;
    if (status < 0)
        sley__demux_fail(source, loop, status);
}

static void run_settle_job(sley__job *base, sley_loop *loop)
{
    settle_job *job = sley__container_of(base, settle_job, job);
    if (!job->demux) {
        sley__record_free(job, sizeof *job);
        return;
    }
    sley__demux_source *source = job->demux->source;
    sley__binding_ref(source->binding);
    settle(job, source, loop);
    sley__binding_unref(source->binding);
}

int sley__demux_settle_later(sley_demux *demux, sley_loop *loop)
{
    const sley__message_queue *held = &demux->source->held;
    settle_job *job = job_at(sley__list_last(&demux->settle_jobs));
    if (!sley__message_queue_oldest(held) || (job && job->end == held->next_position))
        return 0;
    /* While no task has become ready since the last job was queued, that job covers these too. */
    if (job && !sley__queue_empty(&loop->ready) && loop->ready.last == &job->job) {
        job->end = held->next_position;
        return 0;
    }
    job = sley__record_alloc(sizeof *job);
    if (!job)
        return -ENOMEM;
    *job = (settle_job){.job.run = run_settle_job, .demux = demux};
    queue_job(job, loop);
    return 0;
}

void sley__demux_suspend(sley_demux *demux)
{
    for (settle_job *job; (job = job_at(sley__list_pop(&demux->settle_jobs)));)
        job->demux = NULL;
    demux->postponed = NULL;
    sley__list_for_each (link, &demux->source->held.messages)
        sley__message_at(link)->indexed = false;
    sley__table_free(&demux->held_by_seq);
    demux->indexed_to = 0;
}
