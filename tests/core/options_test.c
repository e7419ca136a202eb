/* What all options structs share, and the defaults that come from the machine. */
#include "support/workers.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define assert_refused(result)           \
    assert_int_equal((result), -EINVAL); \
    assert_logged_once("reserved")

static ssize_t method(void *servant, void *arg)
{
    (void)servant, (void)arg;
    return 0;
}

static void reserved_words_must_be_zero_for_loops_and_calls(void **state)
{
    (void)state;
    assert_int_equal(sley_loop_close(), 0);
    for (int i = 0; i < 4; i++) {
        sley_loop_options options = {0};
        options.reserved[i] = 1;
        assert_refused(sley_loop_open(&options));
    }
    assert_refused(sley_blocking_configure(&(sley_blocking_options){.reserved = {1}}));
    sley_active *active;
    assert_refused(sley_active_create(&active, NULL, &(sley_active_options){.reserved = {1}}));
    assert_int_equal(sley_active_create(&active, NULL, NULL), 0);
    sley_call_options call = {.reserved = {1}};
    assert_refused(sley_await(sley_active_call(active, method, NULL, &call)));
    assert_refused(sley_active_submit(NULL, active, method, NULL, &call));
    sley_active_destroy(active);
}

static ssize_t serve_nobody(sley_stream *stream, void *arg)
{
    (void)stream, (void)arg;
    return 0;
}

static void reserved_words_must_be_zero_for_sockets(void **state)
{
    (void)state;
    sley_socket_options options = {.reserved = {1}};
    sley_listener *listener;
    sley_stream *stream;
    sley_udp *udp;
    sley_demux *demux;
    assert_refused(sley_listen(&listener, "127.0.0.1:0", &options));
    assert_refused(sley_udp_open(&udp, "127.0.0.1:0", &options));
    assert_int_equal(sley_listen(&listener, "127.0.0.1:0", NULL), 0);
    assert_int_equal(sley_udp_open(&udp, "127.0.0.1:0", NULL), 0);
    sley_addr bound;
    char text[SLEY_ADDR_TEXT];
    assert_int_equal(sley_listener_addr(listener, &bound), 0);
    assert_refused(sley_await(sley_connect(&stream, sley_addr_format(&bound, text), &options)));
    sley_op *serve =
        sley_serve(listener, serve_nobody, NULL, &(sley_serve_options){.reserved = {1}});
    assert_refused(sley_await(sley_timeout(SLACK, serve)));
    assert_refused(sley_demux_udp(&demux, udp, &(sley_demux_options){.reserved = {1}}));
    sley_udp_close(udp);
    sley_listener_close(listener);
}

static void reserved_words_must_be_zero_for_layers(void **state)
{
    (void)state;
    static const sley_layer_class newer = {.reserved = {1}};
    sley_stream *stream;
    assert_int_equal(sley_await(sley_file_open_stream(&stream, "/dev/null", O_RDONLY, 0)), 0);
    int status = sley_stream_push_layer(stream, &newer, NULL);
    sley_stream_close(stream);
    assert_refused(status);
}

/* ---- The default size of a pool ---- */

typedef struct machine {
    const char *groups;      /* What /proc/self/cgroup says. */
    const char *files[2][2]; /* Paths under /sys/fs/cgroup, and their text. */
    int limit;               /* In CPUs; 0 for none. */
} machine;

static const machine machines[] = {
    {"0::/\n", {{"cpu.max", "max 100000\n"}}, 0},
    {"0::/\n", {{"cpu.max", "50000 100000\n"}}, 1},
    {"0::/a/b\n", {{"a/b/cpu.max", "100001 100000\n"}}, 2},
    {"0::/a/b\n", {{"a/b/cpu.max", "400000 100000\n"}, {"a/cpu.max", "1000 1000\n"}}, 1},
    {"0::/outside/the/mount\n", {{"cpu.max", "100000 100000\n"}}, 1},
    {"0::/\n", {{"cpu.max", "nonsense"}}, 0},
    {"2:cpu:/\n", {{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "1000\n"}}, 0},
    {"2:cpu,cpuacct:/\n", {{"cpu/cpu.cfs_quota_us", "9\n"}, {"cpu/cpu.cfs_period_us", "9\n"}}, 1},
    {"2:cpuacct,cpu:/\n", {{"cpu/cpu.cfs_quota_us", "9\n"}, {"cpu/cpu.cfs_period_us", "9\n"}}, 1},
    {"2:cpuset:/\n", {{"cpu/cpu.cfs_quota_us", "9\n"}, {"cpu/cpu.cfs_period_us", "9\n"}}, 0},
};

static bool write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");
    if (!file)
        return false;
    bool written = fputs(text, file) >= 0;
    return fclose(file) == 0 && written;
}

/* Gives this process, and no other, an empty /sys/fs/cgroup. */
static bool hide_the_real_groups(void)
{
    char user[32], group[32];
    (void)snprintf(user, sizeof user, "0 %u 1", geteuid());
    (void)snprintf(group, sizeof group, "0 %u 1", getegid());
    return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && write_file("/proc/self/uid_map", user) &&
           write_file("/proc/self/setgroups", "deny") && write_file("/proc/self/gid_map", group) &&
           mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
           mount("none", "/sys/fs/cgroup", "tmpfs", 0, NULL) == 0 && chdir("/sys/fs/cgroup") == 0;
}

static int count_default_threads(const char *index)
{
    const machine *m = &machines[strtoul(index, NULL, 10)];
    if (!hide_the_real_groups())
        return EXIT_SKIPPED;
    check(mkdir("cpu", 0700) == 0 && mkdir("a", 0700) == 0 && mkdir("a/b", 0700) == 0);
    for (size_t i = 0; i < COUNT_OF(m->files) && m->files[i][0]; i++)
        check(write_file(m->files[i][0], m->files[i][1]));
    check(write_file("groups", m->groups));
    check_equal(mount("groups", "/proc/self/cgroup", NULL, MS_BIND, NULL), 0);

    cpu_set_t mask;
    check_equal(sched_getaffinity(0, sizeof mask, &mask), 0);
    int cpus = CPU_COUNT(&mask);
    size_t before = thread_count();
    sley_pool *pool;
    check_equal(sley_pool_create(&pool, -1), 0);
    check_equal(thread_count() - before, m->limit && m->limit < cpus ? m->limit : cpus);
    sley_pool_destroy(pool);
    return 0;
}

static void default_pool_keeps_to_the_cpu_limit_of_its_cgroup(void **state)
{
    (void)state;
    if (UNDER_TSAN) /* Its own thread would be counted. */
        skip();
    for (size_t i = 0; i < COUNT_OF(machines); i++) {
        char index[8];
        struct child child;
        (void)snprintf(index, sizeof index, "%zu", i);
        run_in_child(&child, count_default_threads, index);
        if (child.exit_code == EXIT_SKIPPED)
            skip_because("no private namespaces can be had");
        if (child.exit_code != 0)
            fail_msg("machine %zu: %s", i, child.output);
    }
}

RUN_TESTS(cmocka_unit_test(reserved_words_must_be_zero_for_loops_and_calls),
          cmocka_unit_test(reserved_words_must_be_zero_for_sockets),
          cmocka_unit_test(reserved_words_must_be_zero_for_layers),
          cmocka_unit_test(default_pool_keeps_to_the_cpu_limit_of_its_cgroup))
