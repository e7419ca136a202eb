/* Reaps the children whose handles are gone, on a thread that lives while there are any.
 *
 * It looks now and then instead of waiting, so that such a child costs no descriptor. */
#include "base/fork.h"
#include "base/list.h"
#include "os/child.h"
#include "os/clock.h"
#include "os/thread.h"

#include <sley/library.h>

#include <stdlib.h>

#define PERIOD SLEY_MS(100)

typedef struct orphan {
    sley__link link;
    pid_t pid;
} orphan;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sley__list orphans;
static bool has_thread;

static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }

/* Under the lock. Forgets the children that have ended, or are not this process's. */
static void sweep(void)
{
    sley__list all = sley__list_take(&orphans);
    for (sley__link *link; (link = sley__list_pop(&all));) {
        orphan *child = sley__container_of(link, orphan, link);
        if (sley__child_status(child->pid, true) == -EAGAIN)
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

static int adopt(pid_t pid)
{
    orphan *child = malloc(sizeof *child);
    if (!child)
        return -ENOMEM;
    child->pid = pid;
    lock();
    sley__list_push(&orphans, &child->link);
    bool starts = !has_thread;
    has_thread = true;
    unlock();
    pthread_t thread;
    int error = starts ? sley__thread_start(&thread, "sley-reaper", reap, NULL) : 0;
    if (starts && !error)
        pthread_detach(thread);
    if (error) { /* The next orphan tries again. */
        lock();
        has_thread = false;
        unlock();
    }
    return error;
}

void sley__child_abandon(pid_t pid)
{
    int error = sley__child_status(pid, true) == -EAGAIN ? adopt(pid) : 0;
    if (error)
        sley_log("process %d may stay a zombie when it ends: %s", pid, sley_strerror(error));
}
