/* The servers that other tests start come up, restart, and are never left behind. */
#include "support/daemon.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static void a_killed_server_restarts_on_its_port(void **state)
{
    (void)state;
    struct daemon redis;
    daemon_open(&redis, "redis");
    for (int round = 0; round < 2; round++) {
        daemon_start(&redis);
        int fd = raw_connect(redis.ports[0].address);
        raw_send(fd, "PING\r\n");
        assert_true(raw_receives(fd, "+PONG\r\n"));
        daemon_kill(&redis);
        assert_true(raw_end(fd) <= 0);
        close(fd);
    }
    daemon_close(&redis);
    assert_int_equal(access(redis.folder, F_OK), -1);
}

static void *start_daemon(void *d)
{
    daemon_start(d);
    return NULL;
}

static void a_server_ends_with_the_thread_that_started_it(void **state)
{
    (void)state;
    static const char *const kinds[] = {"nginx", "dnsmasq", "postgres"};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct daemon d;
        daemon_open(&d, kinds[i]);
        if (i == 0)
            daemon_configure(
                &d, "server { listen %s ssl; ssl_certificate %s; ssl_certificate_key %s; }",
                d.ports[0].address, certificate_path("good.pem"), certificate_path("good.key"));
        thread_join(thread_start(start_daemon, &d));
        siginfo_t end;
        assert_int_equal(waitid(P_PID, (id_t)d.pid, &end, WEXITED | WNOWAIT), 0);
        daemon_close(&d);
    }
}

RUN_TESTS(cmocka_unit_test(a_killed_server_restarts_on_its_port),
          cmocka_unit_test(a_server_ends_with_the_thread_that_started_it))
