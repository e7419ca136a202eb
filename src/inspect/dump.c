/* Dumps one loop or all of them, on a call or on a signal. */
#include "inspect/dump.h"

#include "core/loop/loop.h"
#include "inspect/stall.h"
#include "inspect/tree.h"
#include "platform/host/fork.h"
#include "platform/host/self.h"
#include "platform/io/signal.h"
#include "platform/io/threads.h"

#include <sley/inspect.h>
#include <sley/library.h>

#include <stdlib.h>
#include <string.h>

/* How long to wait for a loop to begin its answer, and to finish one that it has begun. */
#define BEGIN_TIMEOUT SLEY_S(1)
#define FINISH_TIMEOUT SLEY_S(30)

enum { STANDARD_ERROR = 2 };

void sley_dump(int fd)
{
    sley__text text = {0};
    if (sley__tls.loop) {
        sley__tree_describe(&text, sley__tls.loop);
    } else {
        sley__text_add_thread(&text, sley__current_thread_id());
        sley__text_add(&text, ": has no loop\n");
    }
    sley__text_write(&text, fd);
}

/* ---- Every loop ---- */

enum { ASKED, ANSWERING, ANSWERED };

/* The dumping thread and the loop's job each have a reference, since either may finish first. */
typedef struct question {
    sley__job job;
    sley__link link;
    sley_loop *loop;
    sley__text answer;
    _Atomic uint32_t stage;
    atomic_int refs;
} question;

static void release(question *q)
{
    if (--q->refs == 0) {
        free(q->answer.bytes);
        free(q);
    }
}

static void answer(sley__job *job, sley_loop *loop)
{
    question *q = (question *)job;
    q->stage = ANSWERING;
    if (q->refs > 1)
        sley__tree_describe(&q->answer, loop);
    q->stage = ANSWERED;
    sley__futex_wake(&q->stage);
    release(q);
}

static void answer_at_once(void *q) { answer(q, sley__tls.loop); }

static void ask(sley_loop *loop, void *questions)
{
    if (loop == sley__tls.loop)
        return;
    question *q = malloc(sizeof *q);
    if (!q) {
        sley_log("a loop is missing from the dump, since there is no memory for it");
        return;
    }
    *q = (question){.job.run = answer, .loop = loop, .refs = 2};
    /* A simulated thread is visited, so that the dump shows this moment and changes nothing. */
    if (!sley__thread_visit(loop, answer_at_once, q) && !sley__loop_send(loop, &q->job)) {
        free(q);
        return;
    }
    sley_executor_ref(&loop->executor);
    sley__list_push(questions, &q->link);
}

static void take_answer(sley__text *text, question *q, sley_ns asked_at)
{
    uint32_t stage;
    while ((stage = q->stage) != ANSWERED) {
        sley_ns deadline = asked_at + (stage == ASKED ? BEGIN_TIMEOUT : FINISH_TIMEOUT);
        if (sley__clock_real() >= deadline)
            break;
        sley__host_threads.wait(&q->stage, stage, deadline);
    }
    if (stage == ANSWERED) {
        sley__text_add(text, "%.*s", (int)q->answer.size, q->answer.size ? q->answer.bytes : "");
        text->cut |= q->answer.cut;
        return;
    }
    sley__text_add_thread(text, q->loop->inspect.thread_id);
    sley__text_add(text, ": stalled: no answer in 1 s, since ");
    sley__stall_describe(text, q->loop);
    sley__text_add(text, "\n");
}

void sley_dump_process(int fd)
{
    sley__list questions = {0};
    sley__text text = {0};
    sley__loops_each(ask, &questions);
    sley_ns asked_at = sley__clock_real();
    sley__text_add(&text, "sley: dump of process %d\n", sley__process_id());
    if (sley__tls.loop)
        sley__tree_describe(&text, sley__tls.loop);
    for (sley__link *link; (link = sley__list_pop(&questions));) {
        question *q = sley__container_of(link, question, link);
        take_answer(&text, q, asked_at);
        sley_executor_unref(&q->loop->executor);
        release(q);
    }
    sley__text_add(&text, "sley: end of dump\n");
    sley__text_write(&text, fd);
}

/* ---- On a signal. It has a thread of its own, since any loop may be the stalled one. ---- */

static sley__catcher catcher;
static atomic_bool started;
static atomic_int thread_id;

int sley__dump_thread(void) { return thread_id; }

static void *dump_at_each_signal(void *unused)
{
    (void)unused;
    thread_id = sley__thread_id();
    while (sley__host_signals.wait(&catcher))
        sley_dump_process(STANDARD_ERROR);
    thread_id = 0;
    return NULL;
}

void sley__dump_on_signal(int signo)
{
    if (atomic_exchange(&started, true))
        return;
    int status = sley__host_signals.start(&catcher, &signo, 1);
    if (status >= 0)
        status = sley__host_threads.start(
            NULL, &(sley__thread_main){"sley-dump", .run = dump_at_each_signal});
    if (status < 0)
        sley_log("SLEY_DUMP_SIGNAL has no effect: %s", strerror(-status));
}

static void forget_thread(void)
{
    started = false;
    thread_id = 0;
}

SLEY__AT_FORK(NULL, NULL, forget_thread)
