/* The rules that mutexes, semaphores and both sides of a channel share. */
#include "support/harness.h"

#include <stdlib.h>

/* Each is seen as one token that can be taken and given. It begins taken. */
typedef enum kind { MUTEX, SEMAPHORE, ITEM, ROOM } kind;

typedef struct token {
    kind kind;
    sley_mutex mutex;
    sley_semaphore semaphore;
    sley_channel *channel;
} token;

static sley_op *take(token *t)
{
    switch (t->kind) {
    case MUTEX:
        return sley_mutex_lock(&t->mutex);
    case SEMAPHORE:
        return sley_semaphore_acquire(&t->semaphore, 1);
    case ITEM:
        return sley_channel_recv(t->channel, NULL);
    default:
        return sley_channel_send(t->channel, NULL);
    }
}

static bool try_take(token *t)
{
    switch (t->kind) {
    case MUTEX:
        return sley_mutex_try_lock(&t->mutex);
    case SEMAPHORE:
        return sley_semaphore_try_acquire(&t->semaphore, 1);
    case ITEM:
        return sley_channel_try_recv(t->channel, NULL) == 0;
    default:
        return sley_channel_try_send(t->channel, NULL) == 0;
    }
}

static void give(token *t)
{
    if (t->kind == MUTEX)
        sley_mutex_unlock(&t->mutex);
    else if (t->kind == SEMAPHORE)
        sley_semaphore_release(&t->semaphore, 1);
    else if (t->kind == ITEM)
        check_equal(sley_channel_try_send(t->channel, NULL), 0);
    else
        check_equal(sley_channel_try_recv(t->channel, NULL), 0);
}

static token *token_create(kind k)
{
    token *t = calloc(1, sizeof *t);
    if (!t)
        abort();
    t->kind = k;
    check_equal(sley_channel_create(&t->channel, 0, 1), 0);
    check_equal(try_take(t), k == MUTEX || k == ROOM);
    return t;
}

static void token_destroy(token *t)
{
    sley_channel_destroy(t->channel);
    free(t);
}

static int set_up(void **state)
{
    *state = token_create(*(kind *)*state);
    return 0;
}

static int tear_down(void **state)
{
    token_destroy(*state);
    return 0;
}

static void waiters_are_served_oldest_first(void **state)
{
    token *t = *state;
    ssize_t results[4];
    for (size_t i = 0; i < COUNT_OF(results); i++)
        start_into(&results[i], take(t));
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        let_others_run();
        assert_int_equal(results[i], PENDING);
        give(t);
        run_until(results[i] != PENDING);
        assert_int_equal(results[i], 0);
    }
    assert_false(try_take(t));
}

static void a_waiter_that_was_overtaken_is_served_next(void **state)
{
    token *t = *state;
    ssize_t first, second, late;
    start_into(&first, take(t));
    start_into(&second, take(t));
    give(t);
    assert_true(try_take(t));
    let_others_run();
    assert_int_equal(first, PENDING);

    give(t);
    assert_false(try_take(t));
    start_into(&late, take(t));
    run_until(first != PENDING);
    assert_int_equal(second, PENDING);
    give(t);
    run_until(second != PENDING);
    assert_int_equal(late, PENDING);
    give(t);
    run_until(late != PENDING);
}

static void a_cancelled_wait_takes_nothing(void **state)
{
    token *t = *state;
    assert_int_equal(park_then_cancel(take(t)), -ECANCELED);
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(1), take(t))), -ETIMEDOUT);
    give(t);
    assert_int_equal(sley_await(sley_timeout(0, take(t))), 0);
    assert_false(try_take(t));
}

static void a_cancelled_waiter_passes_its_notice_on(void **state)
{
    token *t = *state;
    for (int overtaken = 0; overtaken < 2; overtaken++) {
        sley_future *first = sley_spawn(take(t)), *second = sley_spawn(take(t));
        give(t);
        if (overtaken) {
            assert_true(try_take(t));
            let_others_run();
            give(t);
        }
        sley_future_cancel(first);
        assert_int_equal(join_and_release(first), -ECANCELED);
        assert_int_equal(join_and_release(second), 0);
        assert_false(try_take(t));
    }
}

static void an_overtaken_waiter_that_is_cancelled_keeps_no_claim(void **state)
{
    token *t = *state;
    sley_future *waiter = sley_spawn(take(t));
    give(t);
    assert_true(try_take(t));
    let_others_run();
    sley_future_cancel(waiter);
    assert_int_equal(join_and_release(waiter), -ECANCELED);
    give(t);
    assert_true(try_take(t));
}

static void only_the_winner_of_any_of_takes(void **state)
{
    token *t = *state, *other = token_create(t->kind);
    ssize_t loser;
    sley_future *race = sley_spawn(
        sley_any_of(sley_into(&loser, take(t)), sley_timeout(AGES, take(other)), take(other)));
    give(other);
    give(t);
    assert_int_equal(join_and_release(race), 1);
    assert_int_equal(loser, -ECANCELED);
    assert_false(try_take(other));

    give(other);
    assert_int_equal(sley_await(sley_any_of(take(t), take(other))), 0);
    assert_false(try_take(t));
    assert_true(try_take(other));
    token_destroy(other);
}

static void give_back(ssize_t result, void *t)
{
    check_equal(result, 0);
    give(t);
}

/* Work that grew with the length of the queue would not finish. */
static void a_million_waiters_are_served_or_cancelled(void **state)
{
    token *t = *state;
    size_t n = UNDER_SANITIZER ? 20000 : 500000;
    sley_future **cancelled = calloc(n, sizeof(sley_future *));
    assert_non_null(cancelled);
    for (size_t i = 0; i < n; i++) {
        assert_int_equal(sley_start(sley_then(take(t), give_back, t)), 0);
        cancelled[i] = sley_spawn(take(t));
    }
    while (n-- > 0) {
        assert_int_equal(sley_future_stop(cancelled[n]), -ECANCELED);
        sley_future_release(cancelled[n]);
    }
    free((void *)cancelled);
    give(t);
    assert_true(sley_run() > 0);
    assert_true(try_take(t));
}

static void give_from_pool(void *t) { give(t); }

static void it_may_be_freed_once_the_wait_has_returned(void **state)
{
    sley_pool *pool;
    assert_int_equal(sley_pool_create(&pool, 1), 0);
    for (int i = 0; i < 1000; i++) {
        token *t = token_create(((token *)*state)->kind);
        assert_int_equal(sley_post(sley_pool_executor(pool), give_from_pool, t), 0);
        for (size_t tries = random_below(2000); !try_take(t); tries--)
            if (tries == 0 && check_equal(sley_await(take(t)), 0))
                break;
        if (t->kind == MUTEX)
            give(t);
        token_destroy(t);
    }
    sley_pool_destroy(pool);
}

enum { THREADS = 6, TASKS = 2, ROUNDS = 1500 };

typedef struct contender {
    token *token;
    size_t *count; /* Guarded by the token alone. */
    uint64_t seed;
} contender;

static bool take_somehow(token *t, uint64_t *seed)
{
    sley_ns moment = (sley_ns)random_below_from(seed, 20000);
    switch (random_below_from(seed, 5)) {
    case 0:
        return try_take(t);
    case 1:
        return sley_await(sley_timeout(moment, take(t))) == 0;
    case 2:
        return sley_await(sley_any_of(take(t), take(t), sley_yield())) < 2;
    case 3: {
        sley_future *future = sley_spawn(take(t));
        check_equal(sley_await(sley_yield()), 0);
        sley_future_cancel(future);
        return join_and_release(future) == 0;
    }
    default:
        return check_equal(sley_await(take(t)), 0);
    }
}

static ssize_t contend(void *arg)
{
    contender *self = arg;
    for (int done = 0; done < ROUNDS;) {
        if (!take_somehow(self->token, &self->seed))
            continue;
        size_t seen = *self->count;
        if (random_below_from(&self->seed, 4) == 0)
            check_equal(sley_await(sley_yield()), 0);
        *self->count = seen + 1;
        give(self->token);
        done++;
    }
    return 0;
}

static void *contend_in_tasks(void *arg)
{
    contender *pair = arg;
    check_equal(sley_await(sley_all_of(sley_task(contend, pair), sley_task(contend, pair + 1))), 0);
    return NULL;
}

static void *contend_plainly(void *arg)
{
    for (size_t i = 0; i < TASKS; i++)
        contend((contender *)arg + i);
    return NULL;
}

static void threads_that_give_up_at_random_neither_lose_nor_copy_it(void **state)
{
    token *t = *state;
    contender contenders[THREADS][TASKS];
    pthread_t threads[THREADS];
    size_t count = 0;
    for (size_t i = 0; i < THREADS; i++) {
        for (size_t j = 0; j < TASKS; j++)
            contenders[i][j] = (contender){t, &count, random_next()};
        threads[i] = thread_start(i % 2 ? contend_in_tasks : contend_plainly, contenders[i]);
    }
    give(t);
    for (size_t i = 0; i < THREADS; i++)
        thread_join(threads[i]);
    assert_int_equal(count, THREADS * TASKS * ROUNDS);
    assert_true(try_take(t));
    assert_false(try_take(t));
}

static kind kinds[] = {MUTEX, SEMAPHORE, ITEM, ROOM};

#define FOR_ONE(test, k)                                  \
    {                                                     \
#k ": " #test, test, set_up, tear_down, &kinds[k] \
    }
#define FOR_EACH(test) \
    FOR_ONE(test, MUTEX), FOR_ONE(test, SEMAPHORE), FOR_ONE(test, ITEM), FOR_ONE(test, ROOM)

RUN_TESTS(FOR_EACH(waiters_are_served_oldest_first),
          FOR_EACH(a_waiter_that_was_overtaken_is_served_next),
          FOR_EACH(a_cancelled_wait_takes_nothing),
          FOR_EACH(a_cancelled_waiter_passes_its_notice_on),
          FOR_EACH(an_overtaken_waiter_that_is_cancelled_keeps_no_claim),
          FOR_EACH(only_the_winner_of_any_of_takes),
          FOR_EACH(a_million_waiters_are_served_or_cancelled),
          FOR_EACH(it_may_be_freed_once_the_wait_has_returned),
          FOR_EACH(threads_that_give_up_at_random_neither_lose_nor_copy_it))
