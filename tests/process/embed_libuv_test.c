/* sley inside a libuv loop. */
#include "support/hosted.h"

#include <uv.h>

static uv_poll_t watcher;
static uv_timer_t timer;
static void (*due)(void);

static void on_readable(uv_poll_t *handle, int status, int events)
{
    (void)handle, (void)events;
    check_equal(status, 0);
    hosted_poll();
}

static void run(int fd)
{
    assert_int_equal(uv_poll_init(uv_default_loop(), &watcher, fd), 0);
    assert_int_equal(uv_poll_start(&watcher, UV_READABLE, on_readable), 0);
    assert_int_equal(uv_run(uv_default_loop(), UV_RUN_DEFAULT), 0);
}

static void on_timeout(uv_timer_t *handle)
{
    (void)handle;
    due();
}

static void later(unsigned ms, void (*fn)(void))
{
    due = fn;
    check_equal(uv_timer_start(&timer, on_timeout, ms, 0), 0);
}

static void quit(void) { uv_close((uv_handle_t *)&watcher, NULL); }

/* It keeps descriptors for good, which are no test's leak. */
__attribute__((constructor)) static void make_loop(void)
{
    check_equal(uv_timer_init(uv_default_loop(), &timer), 0);
}

static const struct host host = {run, later, quit};

static void libuv_drives_io_timers_and_posts(void **state)
{
    (void)state;
    assert_host_drives_a_conversation(&host);
}

static void libuv_sleeps_while_sley_has_nothing_to_do(void **state)
{
    (void)state;
    assert_host_sleeps_while_nothing_happens(&host);
}

RUN_TESTS(cmocka_unit_test(libuv_drives_io_timers_and_posts),
          cmocka_unit_test(libuv_sleeps_while_sley_has_nothing_to_do))
