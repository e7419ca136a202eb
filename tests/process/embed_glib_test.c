/* sley inside a GLib main loop. */
#include "support/hosted.h"

#include <glib-unix.h>

static GMainLoop *main_loop;
static void (*due)(void);

static gboolean on_readable(gint fd, GIOCondition condition, gpointer data)
{
    (void)fd, (void)condition, (void)data;
    hosted_poll();
    return G_SOURCE_CONTINUE;
}

static void run(int fd)
{
    main_loop = g_main_loop_new(NULL, FALSE);
    guint source = g_unix_fd_add(fd, G_IO_IN, on_readable, NULL);
    g_main_loop_run(main_loop);
    g_source_remove(source);
    g_main_loop_unref(main_loop);
}

static gboolean on_timeout(gpointer data)
{
    (void)data;
    due();
    return G_SOURCE_REMOVE;
}

static void later(unsigned ms, void (*fn)(void))
{
    due = fn;
    g_timeout_add(ms, on_timeout, NULL);
}

static void quit(void) { g_main_loop_quit(main_loop); }

/* It keeps a descriptor for good, which is no test's leak. */
__attribute__((constructor)) static void make_context(void) { (void)g_main_context_default(); }

static const struct host host = {run, later, quit};

static void glib_drives_io_timers_and_posts(void **state)
{
    (void)state;
    assert_host_drives_a_conversation(&host);
}

static void glib_sleeps_while_sley_has_nothing_to_do(void **state)
{
    (void)state;
    assert_host_sleeps_while_nothing_happens(&host);
}

RUN_TESTS(cmocka_unit_test(glib_drives_io_timers_and_posts),
          cmocka_unit_test(glib_sleeps_while_sley_has_nothing_to_do))
