/* The floors: bare system calls in the right order, which never have to wait. */
#include "peer.h"

#include <errno.h>
#include <sys/stat.h>
#include <sys/wait.h>

static char *message, *buffer;

static long moved(long result)
{
    CHECK(result > 0 || errno == EAGAIN);
    return result > 0 ? result : 0;
}

static void carry(int out, int in)
{
    for (long sent = 0, got = 0; got < given.size;) {
        if (sent < given.size)
            sent += moved(write(out, message + sent, given.size - sent));
        got += moved(read(in, buffer + got, given.size - got));
    }
}

static void round_trips(int near_out, int far_in, int far_out, int near_in)
{
    for (;; count_message(buffer, given.size)) {
        carry(near_out, far_in);
        carry(far_out, near_in);
    }
}

static int bound(int type, struct sockaddr_in *addr)
{
    int on = 1, fd = socket(AF_INET, type, 0);
    socklen_t size = sizeof *addr;
    *addr = loopback(0);
    CHECK(bind(fd, addr, size) == 0 && getsockname(fd, addr, &size) == 0);
    if (type == SOCK_STREAM)
        CHECK(setsockopt(fd, SOL_TCP, TCP_NODELAY, &on, sizeof on) == 0 && listen(fd, 1) == 0);
    return fd;
}

static void tcp_pair(int ends[2])
{
    static struct sockaddr_in addr;
    static int listener, on = 1;
    listener = listener ? listener : bound(SOCK_STREAM, &addr);
    ends[0] = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    CHECK(setsockopt(ends[0], SOL_TCP, TCP_NODELAY, &on, sizeof on) == 0);
    CHECK(connect(ends[0], &addr, sizeof addr) == 0 || errno == EINPROGRESS);
    CHECK((ends[1] = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0);
    reset_on_close(ends[0]);
}

static void tcp(void)
{
    int ends[2];
    tcp_pair(ends);
    round_trips(ends[0], ends[1], ends[1], ends[0]);
}

static void reconnect(void)
{
    for (int ends[2];; count_ops(1)) {
        tcp_pair(ends);
        CHECK(close(ends[0]) == 0 && close(ends[1]) == 0);
    }
}

static void unix_stream(void)
{
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    round_trips(ends[0], ends[1], ends[1], ends[0]);
}

static void pipes(void)
{
    int there[2], back[2];
    CHECK(pipe2(there, O_NONBLOCK) == 0 && pipe2(back, O_NONBLOCK) == 0);
    round_trips(there[1], there[0], back[1], back[0]);
}

static void udp(void)
{
    struct sockaddr_in a, b;
    int near = bound(SOCK_DGRAM, &a), far = bound(SOCK_DGRAM, &b);
    CHECK(connect(near, &b, sizeof b) == 0 && connect(far, &a, sizeof a) == 0);
    round_trips(near, far, far, near);
}

static void file_read(void)
{
    for (long fd = open("data", O_RDONLY), at = 0;; at = next_offset(at), count_ops(1))
        CHECK(pread(fd, buffer, given.size, at) == given.size);
}

static void file_write(void)
{
    for (long fd = open("data", O_WRONLY), at = 0;; at = next_offset(at), count_ops(1))
        CHECK(pwrite(fd, buffer, given.size, at) == given.size);
}

static void open_and_close(void)
{
    for (;; count_ops(1))
        CHECK(close(open("data", O_RDONLY)) == 0);
}

static void stat_path(void)
{
    for (struct stat info;; count_ops(1))
        CHECK(stat("data", &info) == 0);
}

static pid_t spawn(void)
{
    static char *const argv[] = {"/bin/true", NULL};
    pid_t pid = vfork();
    if (pid == 0) {
        execve(argv[0], argv, environ);
        _exit(1);
    }
    return pid;
}

static void run_process(void)
{
    for (int status;; count_ops(1))
        CHECK(waitpid(spawn(), &status, 0) > 0 && status == 0);
}

void run_given_case(void)
{
    static const peer_shape shapes[] = {
        {"tcp", tcp},
        {"tcp-timeout", tcp},
        {"until", tcp},
        {"connect", reconnect},
        {"unix", unix_stream},
        {"pipe", pipes},
        {"udp", udp},
        {"file-read", file_read},
        {"file-write", file_write},
        {"open", open_and_close},
        {"stat", stat_path},
        {"process", run_process},
        {0},
    };
    message = new_message();
    buffer = new_message();
    if (given.count == 1)
        run_from(shapes);
}
