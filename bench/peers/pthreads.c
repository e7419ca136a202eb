/* POSIX threads, as the C library has them. */
#include "peer.h"

#include <pthread.h>

static struct {
    _Alignas(64) long count;
    pthread_mutex_t mutex;
} guarded = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void *count_under_lock(void *unused)
{
    for (;; count_ops(1)) {
        CHECK(pthread_mutex_lock(&guarded.mutex) == 0);
        guarded.count++;
        CHECK(pthread_mutex_unlock(&guarded.mutex) == 0);
    }
    return NULL;
}

static void shared_mutex(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, count_under_lock, NULL) == 0);
    count_under_lock(NULL);
}

void run_given_case(void)
{
    run_from((peer_shape[]){{"shared-mutex", shared_mutex, .threads = 2}, {0}});
}
