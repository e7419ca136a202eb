/* Long chains and deep trees, each on a thread with a small stack. */
#include "support/steps.h"

#include <errno.h>
#include <stdlib.h>

#ifdef __OPTIMIZE__
#define LEAST_KIB 64
#else
#define LEAST_KIB 128 /* Unoptimised frames are larger. */
#endif

enum {
    LINKS = UNDER_SANITIZER ? 20000 : 200000,
    TASK_LINKS = UNDER_TSAN ? 300 : 5000,
    /* The least that a task can have. Sanitizers make frames several times larger. */
    SMALL_STACK = (UNDER_SANITIZER ? 1024 : LEAST_KIB) * 1024,
    THREAD_STACK = SMALL_STACK * 2,
    MAX_NESTING = 255,
    MOST_STRANDS = 32,
};

static int left;
static sley_executor *target;

static void *close_after(void *fn)
{
    (*(void (**)(void))fn)();
    check_equal(sley_loop_close(), 0);
    return NULL;
}

static void run_on_a_small_stack(void (*fn)(void))
{
    pthread_attr_t attributes;
    pthread_t thread;
    assert_int_equal(pthread_attr_init(&attributes), 0);
    assert_int_equal(pthread_attr_setstacksize(&attributes, THREAD_STACK), 0);
    assert_int_equal(pthread_create(&thread, &attributes, close_after, (void *)&fn), 0);
    thread_join(thread);
    pthread_attr_destroy(&attributes);
}

#define DEPTH_TEST(name)                   \
    static void name##_body(void);         \
    static void name(void **state)         \
    {                                      \
        (void)state;                       \
        run_on_a_small_stack(name##_body); \
    }                                      \
    static void name##_body(void)

/* ---- Chains in which each link sets off the next, and could end at once ---- */

static void run_chain(sley_fn *link, int links)
{
    left = links;
    check_equal(sley_post(this_executor(), link, NULL), 0);
    check(sley_run() > 0);
    check_equal(left, 0);
}

static sley_fn *next_link;

static void go_on(ssize_t result, void *arg) { (void)result, next_link(arg); }

static void then_link(void *arg)
{
    if (--left > 0)
        check_equal(sley_start(sley_then(gives(0), go_on, arg)), 0);
}

static void future_link(void *arg)
{
    if (--left == 0)
        return;
    sley_future *done = sley_spawn(gives(0));
    sley_future_release(sley_spawn(sley_then(sley_join(done), go_on, arg)));
    sley_future_release(done);
}

static void cancel_link(void *arg)
{
    if (--left == 0)
        return;
    sley_future *future = sley_spawn(sley_then(never(), go_on, arg));
    sley_future_cancel(future);
    sley_future_release(future);
}

DEPTH_TEST(chains_of_handlers_and_futures)
{
    sley_fn *const links[] = {then_link, future_link, cancel_link};
    for (size_t i = 0; i < COUNT_OF(links); i++)
        run_chain(next_link = links[i], LINKS);
}

/* As each one's wait ends, its clean-up ends that of the next. */
static struct domino {
    sley_event event;
    sley_timer timer;
    sley_future *future;
} dominoes[LINKS / 4];

static enum { BY_KEY, BY_EVENT, BY_TIMER, BY_CANCEL, WAYS } way;

static void topple(void *arg)
{
    struct domino *d = arg;
    if (--left < 0)
        return;
    if (way == BY_KEY)
        check_equal(sley_key_notify((uintptr_t)d, 0), 1);
    else if (way == BY_EVENT)
        sley_event_set(&d->event, 0);
    else if (way == BY_TIMER)
        check_equal(sley_timer_cancel(&d->timer), 1);
    else
        sley_future_cancel(d->future);
}

DEPTH_TEST(chains_of_clean_ups)
{
    for (way = 0; way < WAYS; way++) {
        left = COUNT_OF(dominoes);
        for (struct domino *d = dominoes; d < dominoes + left; d++) {
            sley_event_reset(&d->event);
            sley_timer_expires_after(&d->timer, AGES);
            sley_op *wait = sley_any_of(sley_key_wait((uintptr_t)d), sley_event_wait(&d->event),
                                        sley_timer_wait(&d->timer));
            d->future = sley_spawn(sley_finally(wait, topple, d + 1));
        }
        topple(dominoes);
        for (size_t i = 0; i < COUNT_OF(dominoes); i++)
            join_and_release(dominoes[i].future);
        check_equal(left, -1);
    }
}

static void start_the_next(sley_op *op);
static const sley_op_class starter = {.start = start_the_next};

static void own_op_link(void *unused)
{
    (void)unused;
    if (--left > 0)
        check_equal(sley_start(sley_op_new(&starter, 0)), 0);
}

static void start_the_next(sley_op *op)
{
    own_op_link(NULL);
    sley_op_complete(op, 0);
}

DEPTH_TEST(chain_of_own_ops_that_each_start_the_next) { run_chain(own_op_link, LINKS / 20); }

static int (*hand_over)(sley_executor *ex, sley_fn *fn, void *arg);

static void callback_link(void *arg)
{
    if (--left > 0)
        check_equal(hand_over(target, callback_link, arg), 0);
}

static int start_on(sley_executor *ex, sley_fn *fn, void *arg)
{
    next_link = fn;
    return sley_start(sley_then(sley_on(ex, gives(0)), go_on, arg));
}

static int dispatch_to_a_new_strand(sley_executor *ex, sley_fn *fn, void *arg)
{
    sley_strand *strand;
    check_equal(sley_strand_create(&strand, ex), 0);
    int status = sley_dispatch(sley_strand_executor(strand), fn, arg);
    sley_strand_destroy(strand);
    return status;
}

static void run_callback_chains(sley_executor *ex, int links)
{
    int (*const ways[])(sley_executor *, sley_fn *, void *) = {sley_post, sley_dispatch, sley_defer,
                                                               start_on, dispatch_to_a_new_strand};
    target = ex;
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        hand_over = ways[i];
        run_chain(callback_link, links);
    }
}

DEPTH_TEST(chains_of_callbacks) { run_callback_chains(this_executor(), LINKS); }

DEPTH_TEST(chains_of_callbacks_through_the_deepest_strands)
{
    sley_strand *strands[MOST_STRANDS - 1];
    sley_executor *ex = this_executor();
    for (size_t i = 0; i < COUNT_OF(strands); i++) {
        check_equal(sley_strand_create(&strands[i], ex), 0);
        ex = sley_strand_executor(strands[i]);
    }
    run_callback_chains(ex, LINKS / 100);
    for (size_t i = 0; i < COUNT_OF(strands); i++)
        sley_strand_destroy(strands[i]);
}

static void start_link(void *arg)
{
    if (--left > 0)
        check_equal(sley_start(sley_stack_size(SMALL_STACK, calls(start_link, arg))), 0);
}

DEPTH_TEST(chain_of_tasks_that_each_start_the_next) { run_chain(start_link, TASK_LINKS); }

/* Each future waits for the one before, so the first one's end is the end of them all. */
static void run_joins(sley_op *(*wrap)(sley_op *op))
{
    sley_future *future = sley_spawn(sley_key_wait(1));
    for (size_t i = 0; i < LINKS / 4; i++) {
        sley_future *next = sley_spawn(wrap(sley_join(future)));
        sley_future_release(future);
        future = next;
    }
    check_equal(sley_key_notify(1, 0), 1);
    check_equal(join_and_release(future), 0);
}

static sley_op *raced(sley_op *op) { return sley_any_of(op, never()); }
static sley_op *followed(sley_op *op) { return sley_sequence(op, gives(0)); }
static sley_op *timed(sley_op *op) { return sley_timeout(AGES, op); }
static sley_op *joined(sley_op *op) { return sley_all_ok(op, gives(0)); }
static sley_op *named(sley_op *op) { return sley_named("level", op); }
static sley_op *moved(sley_op *op) { return sley_on(this_executor(), op); }
static sley_op *cleaned(sley_op *op) { return sley_finally(op, increment, &left); }

static sley_op *(*const wrappers[])(sley_op *op) = {raced, followed, timed,   joined,
                                                    named, moved,    cleaned, sley_scope};

DEPTH_TEST(chains_of_joins)
{
    for (size_t i = 0; i < COUNT_OF(wrappers); i++)
        run_joins(wrappers[i]);
}

/* ---- Trees ---- */

static sley_op *(*wrapper)(sley_op *op);

static sley_op *nest(size_t depth, sley_op *op)
{
    while (depth-- > 0)
        op = wrapper(op);
    return op;
}

static void with_each_wrapper(sley_fn *fn)
{
    for (size_t i = 0; i < COUNT_OF(wrappers); i++) {
        wrapper = wrappers[i];
        check_equal(sley_await(sley_stack_size(SMALL_STACK, calls(fn, NULL))), 0);
    }
}

static void use_the_deepest_tree(void *unused)
{
    (void)unused;
    sley_discard(nest(MAX_NESTING, never()));
    check_equal(sley_await(nest(MAX_NESTING, gives(0))), 0);
    check_equal(sley_await(nest(MAX_NESTING, sley_yield())), 0);
    sley_future *future = sley_spawn(nest(MAX_NESTING, never()));
    check_equal(sley_future_stop(future), -ECANCELED);
    sley_future_release(future);
    check_equal(sley_await(nest(LINKS / 10, never())), -E2BIG);
    check_equal(log_take("nested"), 1);
}

DEPTH_TEST(deepest_trees_fit_the_smallest_stack) { with_each_wrapper(use_the_deepest_tree); }

static void join_through_deep_trees(void *unused)
{
    (void)unused;
    sley_future *future = sley_spawn(sley_key_wait(1));
    for (size_t i = 0; i < 100; i++) {
        sley_future *next = sley_spawn(nest(MAX_NESTING, sley_join(future)));
        sley_future_release(future);
        future = next;
    }
    check_equal(sley_key_notify(1, 0), 1);
    check_equal(join_and_release(future), 0);
}

DEPTH_TEST(chain_of_the_deepest_trees_ends) { with_each_wrapper(join_through_deep_trees); }

static ssize_t descend(void *levels)
{
    bool last = --*(int *)levels == 0;
    sley_op *inner = last ? never() : sley_stack_size(SMALL_STACK, sley_task(descend, levels));
    return sley_await(nest(MAX_NESTING, inner));
}

static void cancel_through_deep_trees(void *unused)
{
    (void)unused;
    int levels = 100;
    sley_future *future = sley_spawn(sley_task(descend, &levels));
    run_until(levels == 0);
    check_equal(sley_future_stop(future), -ECANCELED);
    sley_future_release(future);
}

DEPTH_TEST(chain_of_the_deepest_trees_is_cancelled)
{
    with_each_wrapper(cancel_through_deep_trees);
}

RUN_TESTS(cmocka_unit_test(chains_of_handlers_and_futures), cmocka_unit_test(chains_of_callbacks),
          cmocka_unit_test(chains_of_callbacks_through_the_deepest_strands),
          cmocka_unit_test(chain_of_tasks_that_each_start_the_next),
          cmocka_unit_test(chains_of_joins), cmocka_unit_test(deepest_trees_fit_the_smallest_stack),
          cmocka_unit_test(chain_of_the_deepest_trees_ends),
          cmocka_unit_test(chain_of_the_deepest_trees_is_cancelled),
          cmocka_unit_test(chains_of_clean_ups),
          cmocka_unit_test(chain_of_own_ops_that_each_start_the_next))
