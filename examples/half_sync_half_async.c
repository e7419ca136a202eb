/* Half-Sync/Half-Async: eight jobs that block run on four threads, while the loop goes on ticking.
 * Only the loop's thread touches the tally, so it needs no lock. */
#include <sley/sley.h>

#include <stdio.h>
#include <unistd.h>

enum { JOBS = 8, THREADS = 4, BLOCK_MS = 50 };

static struct {
    int results[JOBS], ticks;
    sley_ns began;
} tally;

static long long elapsed_ms(void) { return (sley_now() - tally.began) / SLEY_MS(1); }

/* The synchronous half: ordinary code that blocks. */
static ssize_t square_slowly(void *number)
{
    usleep(BLOCK_MS * 1000);
    return *(int *)number * *(int *)number;
}

/* The asynchronous half: back on the loop. */
static void note_result(ssize_t square, void *arg)
{
    int number = *(int *)arg;
    printf("%3lld ms  job %d gives %zd\n", elapsed_ms(), number, square);
    tally.results[number] += square == number * number;
}

/* The queue between them is bounded: the producer waits for room, and the loop does not. */
static ssize_t produce(void *arg)
{
    for (int *numbers = arg, i = 0; i < JOBS; i++) {
        ssize_t result = sley_await(sley_blocking_room());
        if (result < 0)
            return result;
        numbers[i] = i;
        sley_start(sley_then(sley_blocking(square_slowly, &numbers[i]), note_result, &numbers[i]));
    }
    return 0;
}

static ssize_t tick(void *unused)
{
    (void)unused;
    while (sley_await(sley_sleep(SLEY_MS(5))) == 0)
        tally.ticks++;
    return 0;
}

int main(void)
{
    int numbers[JOBS];
    sley_blocking_configure(&(sley_blocking_options){.threads = THREADS, .queue = 2});
    tally.began = sley_now();
    sley_op *jobs = sley_scope(sley_task(produce, numbers));
    bool right = sley_await(sley_any_of(jobs, sley_task(tick, NULL))) == 0;

    printf("%3lld ms  done, after %d ticks\n", elapsed_ms(), tally.ticks);
    for (int i = 0; i < JOBS; i++)
        right &= tally.results[i] == 1;
    return !right || tally.ticks == 0 || elapsed_ms() < BLOCK_MS * JOBS / THREADS;
}
