/* What another thread delivers during a long turn beats a timeout that expires during that turn. */
#include "support/net.h"
#include "support/workers.h"

#include <unistd.h>

/* More than a tick takes of anything. */
enum { WAITS = 600 };
#define LIMIT SLEY_MS(10)

static struct scene {
    sley_channel *channel;
    sley_semaphore semaphore;
    sley_mutex mutexes[WAITS];
    sley_event event;
    sley_executor *loop;
    sley_pool *pool;
    sley_active *active;
    sley_future *future;
    struct server server;
    sley_stream *streams[WAITS];
    int items[WAITS];
    atomic_int released, finished;
} scene;

/* `wait` makes an op that has to wait. When `deliver` returns, all of them could end. */
struct kind {
    sley_op *(*wait)(int i);
    void (*deliver)(void);
};

static sley_op *receive(int i) { return sley_channel_recv(scene.channel, &scene.items[i]); }

static void send_items(void)
{
    for (int i = 0; i < WAITS; i++)
        check_equal(sley_channel_try_send(scene.channel, &i), 0);
}

static sley_op *acquire(int i) { return (void)i, sley_semaphore_acquire(&scene.semaphore, 1); }
static void release_units(void) { sley_semaphore_release(&scene.semaphore, WAITS); }

static sley_op *lock(int i)
{
    check(sley_mutex_try_lock(&scene.mutexes[i]));
    return sley_mutex_lock(&scene.mutexes[i]);
}

static void unlock_all(void)
{
    for (int i = 0; i < WAITS; i++)
        sley_mutex_unlock(&scene.mutexes[i]);
}

static sley_op *wait_for_event(int i) { return (void)i, sley_event_wait(&scene.event); }
static void set_event(void) { sley_event_set(&scene.event, 0); }

static sley_op *wait_for_key(int i) { return sley_key_wait((uint64_t)i); }
static void notify_key(void *key) { sley_key_notify((uintptr_t)key, 0); }

static void post_notifies(void)
{
    for (intptr_t i = 0; i < WAITS; i++)
        check_equal(sley_post(scene.loop, notify_key, (void *)i), 0); /* NOLINT(*-int-to-ptr) */
}

/* One thread does these in order, so when a last one has run, all the results are on their way. */
static ssize_t work(void *last)
{
    block_until(&scene.released, 1);
    scene.finished += last != NULL;
    return 0;
}

static ssize_t method(void *servant, void *last) { return (void)servant, work(last); }

static void finish_with(sley_op *last)
{
    scene.released++;
    check_equal(sley_await(last), 0);
    check_equal(scene.finished, 1);
}

static sley_op *block(int i) { return (void)i, sley_blocking(work, NULL); }
static void finish_blocking(void) { finish_with(sley_blocking(work, &scene)); }

static sley_op *work_on_pool(void *last)
{
    return sley_on(sley_pool_executor(scene.pool), sley_task(work, last));
}

static sley_op *cross(int i) { return (void)i, work_on_pool(NULL); }
static void finish_on_pool(void) { finish_with(work_on_pool(&scene)); }

static sley_op *join(int i)
{
    if (i == 0)
        scene.future = sley_spawn_on(sley_pool_executor(scene.pool), sley_task(work, NULL));
    return sley_join(scene.future);
}

static sley_op *call(int i) { return (void)i, sley_active_call(scene.active, method, NULL, NULL); }
static void finish_calls(void)
{
    finish_with(sley_active_call(scene.active, method, &scene, NULL));
}

static sley_op *accept_client(int i)
{
    return sley_accept(scene.server.listener, &scene.streams[i]);
}

/* Each closes at once, which needs no descriptor and leaves the connection in the queue. */
static void connect_clients(void)
{
    for (int i = 0; i < WAITS; i++)
        close(raw_connect(scene.server.address));
}

static void *deliver_on_thread(void *kind)
{
    ((const struct kind *)kind)->deliver();
    return NULL;
}

static void open_scene(void)
{
    scene = (struct scene){
        .loop = this_executor(), .pool = pool_of(1), .server = server_open(LOOPBACK4, NULL)};
    assert_int_equal(sley_channel_create(&scene.channel, sizeof(int), WAITS), 0);
    assert_int_equal(sley_active_create(&scene.active, NULL, NULL), 0);
    assert_int_equal(sley_blocking_configure(&(sley_blocking_options){.threads = 1}), 0);
}

static void close_scene(void)
{
    for (int i = 0; i < WAITS; i++)
        sley_stream_close(scene.streams[i]);
    server_close(&scene.server);
    sley_future_release(scene.future);
    sley_active_destroy(scene.active);
    sley_channel_destroy(scene.channel);
    pool_finish(scene.pool);
}

/* Half of the waits have a timeout, and half race a sleep. Either way, 0 means that the wait won.
 */
static void assert_beats_its_timeout(struct kind kind)
{
    sley_future *waits[WAITS];
    open_scene();
    for (int i = 0; i < WAITS; i++)
        waits[i] = sley_spawn(i % 2 ? sley_timeout(LIMIT, kind.wait(i))
                                    : sley_any_of(kind.wait(i), sley_sleep(LIMIT)));
    thread_join(thread_start(deliver_on_thread, &kind));
    block_for(2 * LIMIT);
    int lost = 0;
    for (int i = 0; i < WAITS; i++)
        lost += join_and_release(waits[i]) != 0;
    close_scene();
    assert_int_equal(lost, 0);
}

#define IN_TIME_TEST(name, wait, deliver)                       \
    static void name(void **state)                              \
    {                                                           \
        (void)state;                                            \
        assert_beats_its_timeout((struct kind){wait, deliver}); \
    }

IN_TIME_TEST(items_in_a_channel_are_in_time, receive, send_items)
IN_TIME_TEST(released_units_are_in_time, acquire, release_units)
IN_TIME_TEST(unlocked_mutexes_are_in_time, lock, unlock_all)
IN_TIME_TEST(a_set_event_is_in_time, wait_for_event, set_event)
IN_TIME_TEST(posted_callbacks_are_in_time, wait_for_key, post_notifies)
IN_TIME_TEST(finished_blocking_calls_are_in_time, block, finish_blocking)
IN_TIME_TEST(results_from_a_pool_are_in_time, cross, finish_on_pool)
IN_TIME_TEST(a_finished_future_is_in_time, join, finish_on_pool)
IN_TIME_TEST(results_of_an_active_object_are_in_time, call, finish_calls)
IN_TIME_TEST(clients_in_the_backlog_are_in_time, accept_client, connect_clients)

RUN_TESTS(cmocka_unit_test(items_in_a_channel_are_in_time),
          cmocka_unit_test(released_units_are_in_time),
          cmocka_unit_test(unlocked_mutexes_are_in_time), cmocka_unit_test(a_set_event_is_in_time),
          cmocka_unit_test(posted_callbacks_are_in_time),
          cmocka_unit_test(finished_blocking_calls_are_in_time),
          cmocka_unit_test(results_from_a_pool_are_in_time),
          cmocka_unit_test(a_finished_future_is_in_time),
          cmocka_unit_test(results_of_an_active_object_are_in_time),
          cmocka_unit_test(clients_in_the_backlog_are_in_time))
