/* Monitor Object: 100 threads each take a die roll from a queue, and 100 others each add one.
 * Methods run on their callers' threads, one at a time. The takers come first, and sleep. */
#include <sley/sley.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { PAIRS = 100, FACES = 6 };

static struct {
    sley_monitor monitor;
    int values[PAIRS];
    int added, taken;
} queue;

static void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "monitor: cannot %s\n", what);
        exit(1);
    }
}

static void enter(void) { require(sley_await(sley_monitor_enter(&queue.monitor)) == 0, "enter"); }

static void *add(void *value)
{
    enter();
    queue.values[queue.added++] = *(int *)value;
    sley_monitor_notify_one(&queue.monitor);
    sley_monitor_leave(&queue.monitor);
    return NULL;
}

/* One method may call another: the wait gives up both levels, so an adder gets in. */
static void wait_until_filled(void)
{
    enter();
    while (queue.taken == queue.added)
        require(sley_await(sley_monitor_wait(&queue.monitor)) == 0, "wait");
    sley_monitor_leave(&queue.monitor);
}

static void *take(void *value)
{
    enter();
    wait_until_filled();
    *(int *)value = queue.values[queue.taken++];
    sley_monitor_leave(&queue.monitor);
    return NULL;
}

int main(void)
{
    pthread_t takers[PAIRS], adders[PAIRS];
    int taken[PAIRS], rolls[PAIRS];
    srand((unsigned)sley_wall_now());
    for (int i = 0; i < PAIRS; i++)
        require(pthread_create(&takers[i], NULL, take, &taken[i]) == 0, "start a thread");
    for (int i = 0; i < PAIRS; i++) {
        rolls[i] = 1 + rand() % FACES;
        require(pthread_create(&adders[i], NULL, add, &rolls[i]) == 0, "start a thread");
    }

    int times_added[FACES + 1] = {0}, times_taken[FACES + 1] = {0};
    for (int i = 0; i < PAIRS; i++) {
        pthread_join(adders[i], NULL);
        pthread_join(takers[i], NULL);
        times_added[rolls[i]]++;
        times_taken[taken[i]]++;
    }
    bool right = queue.taken == queue.added;
    for (int face = 1; face <= FACES; face++) {
        printf("%d: added %d, taken %d\n", face, times_added[face], times_taken[face]);
        right &= times_added[face] == times_taken[face];
    }
    printf("left in the queue: %d\n", queue.added - queue.taken);
    return !right;
}
