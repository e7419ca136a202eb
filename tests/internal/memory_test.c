/* The reserves for steps that cannot fail, and the trimming of large buffers. */
#include "io/transport/linger.c" /* NOLINT(bugprone-suspicious-include): for its reserve. */

#include "memory/large.h"
#include "support/net.h"
#include "support/streams.h"

/* ---- With no memory for records ---- */

static const sley__record_source *usual_source;

static void *refuse_record(size_t size, bool is_op)
{
    (void)size, (void)is_op;
    return NULL;
}

/* A record from a slab is left there, since it cannot be freed past a source. */
static void release_record(void *record)
{
    if (usual_source)
        usual_source->release(record);
}

static void run_out_of_records(void)
{
    static const sley__record_source none = {refuse_record, release_record};
    usual_source = sley__records_source;
    sley__records_source = &none;
    sley__records_bypass_cache();
}

static void have_records_again(void) { sley__records_source = usual_source; }

static void close_with_no_memory_still_delivers_everything(void **state)
{
    struct connection *c = *state;
    size_t written = write_until_stalled(c->stream);
    run_out_of_records();
    close_stream(&c->stream);
    struct drain drain;
    drain_start(&drain, c->peer);
    assert_true(sley_run() >= 0);
    have_records_again();
    assert_drained(&drain, written, 0);
}

static void set_all_taken(sley__reserve *reserve, bool taken)
{
    for (size_t slot = 0; slot < SLEY__RESERVE_SLOTS; slot++)
        reserve->taken[slot] = taken;
}

static void close_past_the_reserve_resets_and_says_so(void **state)
{
    struct connection *c = *state;
    size_t written = write_until_stalled(c->stream);
    set_all_taken(&spare_lingers, true);
    run_out_of_records();
    close_stream(&c->stream);
    have_records_again();
    set_all_taken(&spare_lingers, false);
    assert_true(sley_run() >= 0);
    assert_logged_once("no memory to wait for the peer");
    struct drain drain;
    drain_start(&drain, c->peer);
    thread_join(drain.thread);
    assert_int_equal(drain.end, -ECONNRESET);
    assert_true(drain.intact && drain.size < written);
}

static ssize_t cancel_later_with_no_memory(void *arg)
{
    (void)arg;
    run_out_of_records();
    sley_scope_cancel(SLEY_MS(1));
    have_records_again();
    check(!sley_cancelled());
    return sley_await(sley_sleep(SLEY_FOREVER));
}

static void scope_is_cancelled_later_even_with_no_memory(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_scope(sley_task(cancel_later_with_no_memory, NULL))),
                     -ECANCELED);
}

/* ---- Large buffers ---- */

static void large_buffer_is_kept_until_a_whole_period_has_not_used_it(void **state)
{
    (void)state;
    enum { SIZE = SLEY__BULK_LEAST };
    const sley_ns period = SLEY_S(1);
    if (sley__records_source)
        skip_because("a memory checker gets every buffer back at once");
    sley__records_trim();
    sley__bulk_trim();
    sley_ns now = sley_now();
    for (int periods = 0; periods < 3; periods++) {
        sley__bulk_free(sley__bulk_alloc(SIZE), SIZE);
        assert_false(sley__records_surplus());
        sley__bulk_trim_unused(now += period, period);
        assert_true(sley__bulk_any_idle());
    }
    sley__bulk_trim_unused(now + period / 2, period); /* As another thread's loop might. */
    assert_true(sley__bulk_any_idle());
    sley__bulk_trim_unused(now + period, period);
    assert_false(sley__bulk_any_idle());
}

static void a_thread_keeps_a_mebibyte_of_medium_buffers_for_the_next_tick(void **state)
{
    (void)state;
    sley__large_cache cache = {0};
    void *records[200];
    for (size_t i = 0; i < COUNT_OF(records); i++)
        records[i] = memset(sley__large_alloc(&cache, 8000), 0, 8000);
    for (size_t i = 0; i < COUNT_OF(records); i++)
        sley__large_free(&cache, records[i]);
    assert_int_equal(cache.bytes, 1 << 20);
    void *reused = sley__large_alloc(&cache, 5000);
    assert_int_equal(cache.bytes, (1 << 20) - 8192);
    sley__large_free(NULL, reused);
    sley__large_cache_empty(&cache);
}

RUN_TESTS(cmocka_unit_test(a_thread_keeps_a_mebibyte_of_medium_buffers_for_the_next_tick),
          connection_test(close_with_no_memory_still_delivers_everything),
          connection_test(close_past_the_reserve_resets_and_says_so),
          cmocka_unit_test(scope_is_cancelled_later_even_with_no_memory),
          cmocka_unit_test(large_buffer_is_kept_until_a_whole_period_has_not_used_it))
