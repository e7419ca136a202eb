/* Reaps the children whose handles are gone, on a thread that lives while there are any.
 *
 * The thread polls their status, so that such a child costs no descriptor. */
#include "platform/linux/io/reaper.h"

#include "platform/host/fork.h"
#include "platform/host/thread.h"
#include "platform/linux/host/timespec.h"

#include <sley/library.h>

#include <stdlib.h>

#define PERIOD SLEY_MS(100)

static sley__host_mutex mutex;
static sley__list orphans;
static bool has_thread;

static void lock(void) { sley__host_lock(&mutex); }
static void unlock(void) { sley__host_unlock(&mutex); }

/* Under the lock. Forgets the children that have ended, or are not this process's. */
static void sweep(void)
{
    sley__list all = sley__list_take(&orphans);
    for (sley__link *link; (link = sley__list_pop(&all));) {
        sley__child *child = sley__container_of(link, sley__child, link);
        if (sley__host_children.status(child, true) == -EAGAIN)
            sley__list_push(&orphans, link);
        else
            free(child);
    }
}

static void forget_orphans(void)
{
    sweep();
    has_thread = false;
    unlock();
}

SLEY__AT_FORK(lock, unlock, forget_orphans)

static void *reap(void *arg)
{
    struct timespec period = sley__timespec(PERIOD);
    for (bool more = true; more;) {
        nanosleep(&period, NULL);
        lock();
        sweep();
        more = has_thread = !sley__list_empty(&orphans);
        unlock();
    }
    return arg;
}

void sley__reaper_resume(void)
{
    lock();
    bool starts = !has_thread && !sley__list_empty(&orphans);
    has_thread |= starts;
    unlock();
    if (!starts)
        return;
    int error = sley__host_threads.start(NULL, &(sley__thread_main){"sley-reaper", .run = reap});
    if (!error)
        return;
    sley_log("a released child may stay a zombie until the next is started: %s",
             sley_strerror(error));
    lock();
    sweep();
    has_thread = false;
    unlock();
}

void sley__reaper_adopt(sley__child *child)
{
    if (sley__host_children.status(child, true) != -EAGAIN) {
        free(child);
        return;
    }
    lock();
    sley__list_push(&orphans, &child->link);
    unlock();
    sley__reaper_resume();
}
