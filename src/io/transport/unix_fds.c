/* Passes descriptors over a Unix stream. Those that arrive wait in a queue beside the input, so no
 * way of reading or cancelling can lose them. */
#include "io/transport/unix.h"
#include "platform/io/socket.h"

#include <sley/library.h>

#include <limits.h>

/* ---- Receiving ---- */

static void close_rights(const sley__received_fds *rights)
{
    for (size_t i = 0; i < rights->count; i++)
        sley__fd_close(rights->fds[i]);
}

static int make_room(sley__unix *u, const sley__received_fds *rights)
{
    if (rights->truncated)
        return -EMFILE;
    if (rights->count == 0)
        return 0;
    if ((u->fds.size / sizeof(int)) + rights->count > u->most_fds)
        return -ETOOMANYREFS;
    return sley__buffer_reserve(&u->fds, rights->count * sizeof(int)) ? 0 : -ENOMEM;
}

SLEY__COLD static int lost(void)
{
    sley_log("descriptors were lost as they arrived: another thread filled the table, or "
             "another process reads the same socket");
    return -EIO;
}

/* Takes the `size` bytes that a peek has shown, and leaves their descriptors in `*rights`. After a
 * short peek those are the right ones, and the bytes are read without theirs. A peek that fills its
 * room may show descriptors of later bytes, so they are closed and received again. */
static ssize_t take_peeked(int fd, struct iovec room, size_t size, sley__received_fds *rights)
{
    struct iovec bytes = {room.iov_base, size};
    size_t seen = rights->count;
    if (seen != 0 && size < room.iov_len) {
        bool dropped;
        ssize_t taken = sley__unix_recv_bytes(fd, bytes, &dropped);
        return taken <= 0 || ((size_t)taken == size && dropped) ? taken : lost();
    }
    close_rights(rights);
    ssize_t taken = sley__unix_recv(fd, bytes, rights, false);
    return rights->truncated || rights->count > seen ? lost() : taken;
}

/* The kernel closes the descriptors that it cannot hand over, so this peeks first. Not inlined, to
 * keep its array off the stack of other reads. */
__attribute__((noinline)) static ssize_t read_with_fds(sley__unix *u, struct iovec room)
{
    sley__received_fds rights;
    ssize_t size = sley__unix_recv(u->base.fd, room, &rights, true);
    if (size > 0) {
        int status = make_room(u, &rights);
        size = status < 0 ? status : take_peeked(u->base.fd, room, (size_t)size, &rights);
    }
    if (size <= 0)
        close_rights(&rights);
    else if (rights.count != 0)
        sley__buffer_put(&u->fds, rights.fds, rights.count * sizeof(int));
    return size;
}

ssize_t sley__unix_read(sley_stream *s, void *buffer, size_t capacity)
{
    sley__unix *u = sley__unix_of(s);
    struct iovec room = {buffer, capacity};
    bool is_open = sley__binding_is_open(&s->binding);
    if (u->most_fds != 0 && is_open && !s->layers)
        return read_with_fds(u, room);
    bool dropped;
    ssize_t size = sley__unix_recv_bytes(u->base.fd, room, &dropped);
    if (dropped && is_open && !u->has_dropped_fds)
        sley_log("dropped descriptors that a peer sent: to receive them, call "
                 "sley_stream_expect_fds before reading");
    u->has_dropped_fds |= dropped;
    return size;
}

static int pop_fd(sley__unix *u)
{
    int fd;
    memcpy(&fd, sley__buffer_data(&u->fds), sizeof fd);
    sley__buffer_consume(&u->fds, sizeof fd);
    return fd;
}

void sley__unix_close_fds(sley__unix *u)
{
    while (u->fds.size != 0)
        sley__fd_close(pop_fd(u));
    sley__buffer_clear(&u->fds);
}

static int refusal(sley_stream *s)
{
    int status = sley__unix_check(s);
    return status < 0 ? status : sley__binding_check_thread(&s->binding);
}

int sley_stream_expect_fds(sley_stream *s, size_t most)
{
    int status = refusal(s);
    if (status == 0)
        sley__unix_of(s)->most_fds = most < UINT_MAX ? (unsigned)most : UINT_MAX;
    return status;
}

int sley_stream_take_fd(sley_stream *s)
{
    int status = refusal(s);
    if (status < 0 || sley__unix_of(s)->fds.size == 0)
        return status < 0 ? status : -EAGAIN;
    int fd = pop_fd(sley__unix_of(s));
    sley__fd_disown(fd);
    return fd;
}

/* ---- Sending ---- */

static ssize_t send_with_fds(sley_stream *s, struct iovec bytes, const void *fds, size_t size)
{
    return sley__unix_send_fds(sley__fd_stream_fd(s), bytes, fds, size / sizeof(int));
}

sley_op *sley_write_fds(sley_stream *s, const void *buf, size_t n, const int fds[], size_t count)
{
    int status = sley__unix_check(s);
    if (status < 0)
        return sley__op_ready(status);
    if (count == 0)
        return sley_write(s, buf, n);
    if (!buf || n == 0 || !fds || count > SLEY_MAX_FDS) {
        sley_log("sley_write_fds needs at least one byte, and at most %d descriptors",
                 SLEY_MAX_FDS);
        return sley__op_ready(-EINVAL);
    }
    return sley__stream_push(s, send_with_fds, (struct iovec){(void *)buf, n}, fds,
                             count * sizeof *fds);
}
