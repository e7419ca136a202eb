/* A steady state asks the system for no memory, and sanitizers see each op's record. */
#include "support/workers.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_int requests;

/* Sanitizers bring their own allocator, and sley then keeps no caches. */
#if !UNDER_SANITIZER && ON_GLIBC
void *__libc_malloc(size_t size);
void *__libc_memalign(size_t alignment, size_t size);

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void *malloc(size_t size)
{
    count_up(&requests);
    return __libc_malloc(size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    count_up(&requests);
    return __libc_memalign(alignment, size);
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    count_up(&requests);
    return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
#endif

static void skip_unless_counted(void)
{
    if (UNDER_SANITIZER || !ON_GLIBC)
        skip_because("only glibc's own allocator can be watched");
}

/* Gives how often memory was asked for in many rounds, after a few to warm up. */
static int requests_in_steady_state(void (*round)(void *arg), void *arg)
{
    skip_unless_counted();
    int at_first = atomic_load(&requests);
    for (int i = 0; i < 20; i++)
        round(arg);
    int when_warm = atomic_load(&requests);
    assert_true(when_warm > at_first);
    for (int i = 0; i < 500; i++)
        round(arg);
    return atomic_load(&requests) - when_warm;
}

static void serve_many_requests(void *arg)
{
    (void)arg;
    for (uint64_t key = 0; key < 100; key++) {
        sley_op *both = sley_all_of(in_task(sley_key_wait(key)), sley_yield());
        assert_int_equal(sley_start(sley_scope(sley_any_of(both, never()))), 0);
    }
    for (uint64_t key = 0; key < 100; key++)
        assert_int_equal(sley_key_notify(key, 0), 1);
    assert_true(sley_run() > 0);
}

static void steady_state_on_one_thread_allocates_nothing(void **state)
{
    (void)state;
    assert_int_equal(requests_in_steady_state(serve_many_requests, NULL), 0);
}

static void make_here_and_free_there(void *pool)
{
    sley_op *ops[1000];
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        ops[i] = gives(0);
    sley_op *all = sley_all_of_n(ops, COUNT_OF(ops));
    assert_int_equal(sley_await(sley_on(sley_pool_executor(pool), all)), 0);
}

static void steady_state_allocates_nothing_when_another_thread_frees(void **state)
{
    (void)state;
    skip_unless_counted();
    sley_pool *pool = pool_of(1);
    assert_int_equal(requests_in_steady_state(make_here_and_free_there, pool), 0);
    pool_finish(pool);
}

static int touch_a_freed_op(const char *arg)
{
    (void)arg;
    sley_op *op = gives(0);
    volatile char *stale = sley_op_state(op);
    sley_discard(op);
    *stale = 1;
    return 0;
}

static void address_sanitizer_reports_the_use_of_a_freed_op(void **state)
{
    (void)state;
    if (!UNDER_ASAN)
        skip_because("it needs AddressSanitizer");
    struct child child;
    run_in_child(&child, touch_a_freed_op, NULL);
    assert_non_null(strstr(child.output, "use-after-free"));
}

static void *answer_slowly_then_quickly(void *channels)
{
    sley_channel *const *c = channels;
    for (bool slowly; sley_await(sley_channel_recv(c[0], &slowly)) == 0;) {
        if (slowly)
            block_for(SLEY_MS(2));
        check_equal(sley_await(sley_channel_send(c[1], NULL)), 0);
    }
    return NULL;
}

static void ask(sley_channel *const c[2], bool slowly, int times)
{
    for (int i = 0; i < times; i++) {
        assert_int_equal(sley_await(sley_channel_send(c[0], &slowly)), 0);
        assert_int_equal(sley_await(sley_channel_recv(c[1], NULL)), 0);
    }
}

static void threads_that_begin_to_answer_quickly_allocate_nothing_for_it(void **state)
{
    (void)state;
    skip_unless_counted();
    sley_channel *c[2];
    assert_int_equal(sley_channel_create(&c[0], sizeof(bool), 1), 0);
    assert_int_equal(sley_channel_create(&c[1], 0, 1), 0);
    pthread_t other = thread_start(answer_slowly_then_quickly, (void *)c);
    ask(c, true, 10);
    int when_warm = atomic_load(&requests);
    ask(c, false, 1000);
    check_equal(atomic_load(&requests), when_warm);
    sley_channel_close(c[0]);
    thread_join(other);
    sley_channel_destroy(c[0]);
    sley_channel_destroy(c[1]);
}

RUN_TESTS(cmocka_unit_test(steady_state_on_one_thread_allocates_nothing),
          cmocka_unit_test(steady_state_allocates_nothing_when_another_thread_frees),
          cmocka_unit_test(address_sanitizer_reports_the_use_of_a_freed_op),
          cmocka_unit_test(threads_that_begin_to_answer_quickly_allocate_nothing_for_it))
