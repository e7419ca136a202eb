/* The three ways to hand a callback to a pool: the order that each gives, and what a chain costs.
 */
#include <sley/sley.h>

#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { LINKS = 200000, PATIENCE_MS = 5000, PAUSE_MS = 50 };

enum order { INSIDE, BESIDE, AFTER };
static const char *const order_text[] = {
    "inside the call",
    "beside the caller, on another thread",
    "after the caller has returned",
};

struct way {
    const char *name;
    int (*hand_over)(sley_executor *ex, sley_fn *fn, void *arg);
    enum order expected;

    sley_executor *pool;
    sley_loop *caller; /* Each thread has a loop of its own. */
    atomic_bool caller_done, callee_ran;
    enum order seen;
    int links;
};

static void callee(void *arg)
{
    struct way *way = arg;
    if (way->caller_done)
        way->seen = AFTER;
    else
        way->seen = sley_this_loop() == way->caller ? INSIDE : BESIDE;
    way->callee_ran = true;
}

/* It keeps its thread for a while, so the callee has every chance to begin on the other. */
static void caller(void *arg)
{
    struct way *way = arg;
    way->caller = sley_this_loop();
    way->hand_over(way->pool, callee, way);
    for (int ms = way->expected == AFTER ? PAUSE_MS : PATIENCE_MS; ms > 0 && !way->callee_ran; ms--)
        usleep(1000);
    way->caller_done = true;
}

/* Dispatch does not recurse for ever: past a fixed depth it posts. */
static void next_link(void *arg)
{
    struct way *way = arg;
    if (++way->links < LINKS)
        way->hand_over(way->pool, next_link, way);
}

/* Gives the time until the pool has nothing left to do. */
static sley_ns run_on(sley_pool *pool, sley_fn *fn, struct way *way)
{
    sley_ns began = sley_now();
    way->pool = sley_pool_executor(pool);
    sley_post(way->pool, fn, way);
    sley_await(sley_pool_join(pool));
    return sley_now() - began;
}

int main(void)
{
    static struct way ways[] = {
        {.name = "dispatch", .hand_over = sley_dispatch, .expected = INSIDE},
        {.name = "post", .hand_over = sley_post, .expected = BESIDE},
        {.name = "defer", .hand_over = sley_defer, .expected = AFTER},
    };
    sley_pool *pool;
    int error = sley_pool_create(&pool, 2);
    if (error) {
        fprintf(stderr, "dispatch_post_defer: %s\n", sley_strerror(error));
        return 1;
    }
    bool right = true;
    for (struct way *way = ways; way < ways + sizeof ways / sizeof *ways; way++) {
        run_on(pool, caller, way);
        double cost = (double)run_on(pool, next_link, way) / LINKS;
        printf("%-8s  %-36s  %6.1f ns a link\n", way->name, order_text[way->seen], cost);
        right &= way->callee_ran && way->seen == way->expected && way->links == LINKS;
    }
    sley_pool_destroy(pool);
    return !right;
}
