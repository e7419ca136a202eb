/* A private world of names: a hosts file, and a name server that answers only when it is told to.
 */
#include "support/names.h"

#include "support/harness/parts.h"
#include "support/net.h"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HEADER = 12, TYPE_A = 1, MOST_QUESTIONS = 1024 };

struct question {
    sley_addr from;
    size_t size;
    unsigned char bytes[512];
};

static int server_fd;
static struct question held[MOST_QUESTIONS];
static size_t held_count, names_asked;
static enum verdict given_verdict;
static atomic_bool finished;
static pthread_t answerer;
static bool answering;

/* ---- The name server ---- */

static bool receive(struct question *q, int flags)
{
    q->from.length = sizeof q->from.storage;
    ssize_t size = recvfrom(server_fd, q->bytes, sizeof q->bytes / 2, flags,
                            (struct sockaddr *)&q->from.storage, &q->from.length);
    q->size = (size_t)size;
    return size > HEADER;
}

static const char *name_in(const struct question *q) { return (const char *)q->bytes + HEADER; }

size_t name_server_names_asked(void)
{
    needs_the_real_world("name server");
    while (held_count < MOST_QUESTIONS && receive(&held[held_count], MSG_DONTWAIT)) {
        size_t first = 0;
        while (strcmp(name_in(&held[first]), name_in(&held[held_count])) != 0)
            first++;
        names_asked += first == held_count++;
    }
    return names_asked;
}

void name_server_wait_for(size_t count)
{
    while (name_server_names_asked() < count)
        check(sley_await(sley_fd_wait(server_fd, POLLIN)) > 0);
}

static void reply(struct question *q)
{
    /* The question's name, type A, class IN, a minute to live, and 127.0.0.1. */
    static const unsigned char record[] = {0xc0, HEADER, 0, 1, 0,   1, 0, 0,
                                           0,    60,     0, 4, 127, 0, 0, 1};
    q->bytes[2] |= 0x80;
    q->bytes[3] = (unsigned char)(0x80 | given_verdict);
    if (given_verdict == VERDICT_LOOPBACK && q->bytes[q->size - 3] == TYPE_A) {
        q->bytes[7] = 1;
        memcpy(q->bytes + q->size, record, sizeof record);
        q->size += sizeof record;
    }
    check(sendto(server_fd, q->bytes, q->size, 0, (struct sockaddr *)&q->from.storage,
                 q->from.length) > 0);
}

static void *answer_all(void *unused)
{
    for (size_t i = 0; i < held_count; i++)
        reply(&held[i]);
    for (struct question q; !finished;)
        if (receive(&q, 0))
            reply(&q);
    return unused;
}

void name_server_answer(enum verdict verdict)
{
    if (simulated_kernel) {
        sley_sim_host host = {.addresses = verdict == VERDICT_LOOPBACK ? "127.0.0.1" : NULL,
                              .error = verdict == VERDICT_FAILURE ? -SLEY_ENAMEAGAIN : 0};
        check_equal(sley_sim_set_host(NULL, &host), 0);
        return;
    }
    given_verdict = verdict;
    answering = true;
    answerer = thread_start(answer_all, NULL);
}

static void stop_answering(void)
{
    finished = true;
    (void)shutdown(server_fd, SHUT_RD);
    if (answering)
        thread_join(answerer);
}

/* ---- The namespaces ---- */

static bool write_file(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    bool written = fd >= 0 && write(fd, text, strlen(text)) == (ssize_t)strlen(text);
    if (fd >= 0)
        close(fd);
    return written;
}

void append_to_settings(const char *path, const char *line)
{
    if (sley_sim_seed())
        return;
    FILE *file = fopen(path, "ae");
    if (check(file != NULL)) {
        (void)fputs(line, file);
        (void)fclose(file);
    }
}

static bool enter_namespaces(void)
{
    char user[32], group[32];
    (void)snprintf(user, sizeof user, "0 %u 1", geteuid());
    (void)snprintf(group, sizeof group, "0 %u 1", getegid());
    return unshare(CLONE_NEWNS | CLONE_NEWNET) == 0 ||
           (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET) == 0 &&
            write_file("/proc/self/setgroups", "deny") && write_file("/proc/self/uid_map", user) &&
            write_file("/proc/self/gid_map", group));
}

/* /var/run has the socket of a cache that would answer for the real machine. */
static bool hide_the_machine(void)
{
    return enter_namespaces() && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
           mount("names", "/etc", "tmpfs", 0, NULL) == 0 &&
           (access("/var/run/nscd", F_OK) < 0 ||
            mount("names", "/var/run/nscd", "tmpfs", 0, NULL) == 0);
}

static void open_server(void)
{
    server_fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    check_equal(ioctl(server_fd, SIOCSIFFLAGS, &loopback), 0);
    sley_addr addr;
    check_equal(sley_addr_parse(&addr, "127.0.0.1:53"), 0);
    check_equal(bind(server_fd, (struct sockaddr *)&addr.storage, addr.length), 0);
}

/* `arg` is the function's distance from this one, and then the hosts file. */
static int run_privately(const char *arg)
{
    char *hosts;
    uintptr_t distance = (uintptr_t)strtoull(arg, &hosts, 10);
    if (!hide_the_machine())
        return EXIT_SKIPPED;
    unsetenv("RES_OPTIONS");
    unsetenv("LOCALDOMAIN");
    check(write_file("/etc/hosts", hosts));
    check(write_file("/etc/host.conf", "multi on\n"));
    check(write_file("/etc/services", "http 80/tcp\nntp 123/udp\n"));
    check(write_file("/etc/nsswitch.conf", "hosts: files dns\nservices: files\n"));
    check(write_file("/etc/resolv.conf",
                     "nameserver 127.0.0.1\nsearch .\noptions timeout:30 attempts:1\n"));
    open_server();
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    ((void (*)(void))((uintptr_t)run_privately + distance))();
    stop_answering();
    return 0;
}

/* ---- On the simulation ---- */

/* The lines for one name are adjacent. */
static void set_simulated_hosts(const char *hosts)
{
    char address[64], name[64], previous[64] = "", all[256] = "";
    for (int size; sscanf(hosts, "%63s %63s%n", address, name, &size) == 2; hosts += size) {
        size_t used = strcmp(name, previous) == 0 ? strlen(all) : 0;
        (void)snprintf(all + used, sizeof all - used, " %s", address);
        memcpy(previous, name, sizeof name);
        check_equal(sley_sim_set_host(name, &(sley_sim_host){.addresses = all}), 0);
    }
}

/* A forked child has a new simulation, so `fn` may leave its sockets open. */
static void assert_in_new_simulation(void (*fn)(void), const char *hosts)
{
    int status;
    pid_t pid = fork();
    if (pid == 0) {
        watchdog_restart_in_child();
        set_simulated_hosts(hosts);
        fn();
        _exit(failed_checks_take() > 0);
    }
    assert_int_equal(waitpid(pid, &status, 0), pid);
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED)
        _exit(EXIT_SKIPPED); /* The child has said what it needs. */
    assert_int_equal(status, 0);
}

void assert_among_names(void (*fn)(void), const char *hosts)
{
    if (simulated_kernel)
        assert_in_new_simulation(fn, hosts);
    else
        assert_in_private_names(fn, hosts);
}

void assert_in_private_names(void (*fn)(void), const char *hosts)
{
    char arg[1024];
    (void)snprintf(arg, sizeof arg, "%ju\n%s\n",
                   (uintmax_t)((uintptr_t)fn - (uintptr_t)run_privately), hosts);
    struct child child;
    run_in_child(&child, run_privately, arg);
    if (child.exit_code == EXIT_SKIPPED)
        skip_because("it needs private namespaces, or IPv6 and glibc's gai.conf");
    if (child.exit_code != 0)
        fail_msg("the child ended with code %d, signal %d:\n%s", child.exit_code, child.signal,
                 child.output);
}
