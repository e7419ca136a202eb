/* Reader-writer locks. */
#include "support/harness.h"

/* Enough uses in a row to bias a lock to its thread. */
enum { LONG_STREAK = 3000 };

static void readers_share_and_a_writer_excludes(void **state)
{
    (void)state;
    sley_rwlock l = {0};
    for (int i = 0; i < LONG_STREAK; i++)
        assert_int_equal(sley_await(sley_rwlock_read(&l)), 0);
    for (int i = 0; i < LONG_STREAK - 1; i++)
        sley_rwlock_read_unlock(&l);
    assert_false(sley_rwlock_try_write(&l));
    sley_rwlock_read_unlock(&l);
    assert_true(sley_rwlock_try_write(&l));
    assert_false(sley_rwlock_try_read(&l));
    assert_false(sley_rwlock_try_write(&l));
    sley_rwlock_write_unlock(&l);
    assert_true(sley_rwlock_try_read(&l));
}

static void readers_and_writers_take_turns_in_order(void **state)
{
    (void)state;
    sley_rwlock l = {0};
    ssize_t writer, readers[2], last_writer;
    assert_true(sley_rwlock_try_read(&l));
    start_into(&writer, sley_rwlock_write(&l));
    assert_false(sley_rwlock_try_read(&l));
    start_into(&readers[0], sley_rwlock_read(&l));
    start_into(&readers[1], sley_rwlock_read(&l));
    start_into(&last_writer, sley_rwlock_write(&l));
    sley_rwlock_read_unlock(&l);
    run_until(writer == 0);
    assert_int_equal(readers[0], PENDING);
    sley_rwlock_write_unlock(&l);
    run_until(readers[0] == 0 && readers[1] == 0);
    assert_int_equal(last_writer, PENDING);
    sley_rwlock_read_unlock(&l);
    sley_rwlock_read_unlock(&l);
    run_until(last_writer == 0);
}

static void cancelling_a_writer_lets_the_readers_behind_it_in(void **state)
{
    (void)state;
    sley_rwlock l = {0};
    assert_true(sley_rwlock_try_read(&l));
    sley_future *writer = sley_spawn(sley_rwlock_write(&l));
    sley_future *reader = sley_spawn(sley_rwlock_read(&l));
    sley_future_cancel(writer);
    assert_int_equal(join_and_release(writer), -ECANCELED);
    assert_int_equal(join_and_release(reader), 0);
}

static void *unlock_both_readers(void *l)
{
    sley_rwlock_read_unlock(l);
    sley_rwlock_read_unlock(l);
    return NULL;
}

static void another_thread_may_unlock_but_only_what_is_held(void **state)
{
    (void)state;
    sley_rwlock l = {0};
    assert_true(sley_rwlock_try_read(&l) && sley_rwlock_try_read(&l));
    sley_rwlock_write_unlock(&l);
    assert_logged_once("no writer");
    thread_join(thread_start(unlock_both_readers, &l));
    assert_true(sley_rwlock_try_write(&l));
    sley_rwlock_read_unlock(&l);
    assert_logged_once("no reader");
    assert_false(sley_rwlock_try_read(&l));
}

enum { ROUNDS = 6000, ROUNDS_FOR_A_WRITE = 1500 };
static sley_rwlock shared;
static int halves[2];

static void *read_and_write(void *unused)
{
    for (int i = 1; i <= ROUNDS; i++) {
        if (i % ROUNDS_FOR_A_WRITE) {
            check_equal(sley_await(sley_rwlock_read(&shared)), 0);
            check_equal(halves[0], halves[1]);
            sley_rwlock_read_unlock(&shared);
            continue;
        }
        check_equal(sley_await(sley_rwlock_write(&shared)), 0);
        halves[0]++;
        check_equal(sley_await(sley_yield()), 0);
        halves[1]++;
        sley_rwlock_write_unlock(&shared);
    }
    return unused;
}

static void no_thread_sees_half_a_write(void **state)
{
    (void)state;
    pthread_t threads[10]; /* More than there are shards. */
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        threads[i] = thread_start(read_and_write, NULL);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        thread_join(threads[i]);
    assert_int_equal(halves[1], COUNT_OF(threads) * ROUNDS / ROUNDS_FOR_A_WRITE);
}

RUN_TESTS(cmocka_unit_test(readers_share_and_a_writer_excludes),
          cmocka_unit_test(readers_and_writers_take_turns_in_order),
          cmocka_unit_test(cancelling_a_writer_lets_the_readers_behind_it_in),
          cmocka_unit_test(another_thread_may_unlock_but_only_what_is_held),
          cmocka_unit_test(no_thread_sees_half_a_write))
