/* POSIX threads, as the C library has them. */
#include "bench.h"

#include <pthread.h>

static struct {
    _Alignas(64) long count;
    pthread_mutex_t mutex;
} guarded = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void *count_under_lock(void *n)
{
    for (long left = *(long *)n; left > 0; left--) {
        CHECK(pthread_mutex_lock(&guarded.mutex) == 0);
        guarded.count++;
        CHECK(pthread_mutex_unlock(&guarded.mutex) == 0);
    }
    return NULL;
}

static double mutex(long n)
{
    pthread_t thread;
    long half = n / 2;
    int64_t t = now_ns();
    CHECK(pthread_create(&thread, NULL, count_under_lock, &half) == 0);
    count_under_lock(&half);
    CHECK(pthread_join(thread, NULL) == 0 && guarded.count == n);
    return ns_per_op(t, n);
}

int main(int argc, char **argv)
{
    static const bench_case cases[] = {{"mutex", .measure = mutex}, {0}};
    return bench_main(argc, argv, cases);
}
