/* Makes streams of descriptors that are already open. */
#include "io/transport/adopt.h"

#include "io/transport/connection.h"
#include "io/transport/file_stream.h"
#include "io/transport/pipe.h"
#include "platform/io/socket.h"

#include <sley/library.h>
#include <sley/pipe.h>

int sley__adopt_refuse(const char *call, int fd, int error, const char *why)
{
    sley_log("%s cannot use descriptor %d: %s", call, fd, why);
    return error;
}

int sley__adopt_check_socket(const char *call, int fd, bool listening)
{
    int kind = sley__socket_kind_of(fd);
    if (kind < 0)
        return kind;
    if (kind != SLEY__SOCKET_STREAM && kind != SLEY__SOCKET_LISTENER)
        return sley__adopt_refuse(call, fd, -EPROTOTYPE, "it is a socket for messages, not bytes");
    if ((kind == SLEY__SOCKET_LISTENER) == listening)
        return 0;
    return sley__adopt_refuse(call, fd, -EINVAL,
                              listening ? "it is not listening; call listen() first"
                                        : "it is listening; use sley_listener_from_fd");
}

/* `fd` equals `original`, or is a duplicate if `original` is a standard descriptor. */
static int adopt_socket(sley_stream **out, int fd, int original)
{
    sley_addr peer = {0};
    int status = sley__adopt_check_socket("sley_stream_from_fd", original, false);
    if (status == 0)
        status = sley__socket_peer_addr(fd, &peer);
    if (status < 0)
        return status;
    void *memory = sley__connection_alloc(peer.storage.ss_family);
    if (!memory)
        return -ENOMEM;
    if (sley__family_is_ip(peer.storage.ss_family))
        (void)sley__tcp_tune(fd);
    *out = sley__connection_init(memory, fd, &peer);
    sley_stream_share(*out);
    return 0;
}

static int adopt(sley_stream **out, int fd, int original, const sley__fd_info *info)
{
    if (info->type == SLEY__FD_SOCKET)
        return adopt_socket(out, fd, original);
    if (info->type == SLEY__FD_FILE)
        *out = sley__file_stream_new(fd);
    else
        *out = sley__pipe_stream_new(fd, original, info);
    return *out ? 0 : -ENOMEM;
}

int sley_stream_from_fd(sley_stream **out, int fd)
{
    if (!out)
        return sley__adopt_refuse(__func__, fd, -EINVAL, "it has nowhere to store the stream");
    *out = NULL;
    sley__fd_info info;
    int status = sley__fd_examine(fd, &info);
    if (status < 0)
        return status;
    int own = sley__fd_is_standard(fd) ? sley__fd_duplicate(fd) : fd;
    if (own < 0)
        return own;
    status = adopt(out, own, fd, &info);
    if (status == 0)
        sley__fd_take_over(own);
    else if (own != fd)
        sley__fd_close(own);
    return status;
}

/* ---- Pairs ---- */

/* If the program has closed a standard descriptor, a new one can get its number. The stream then
 * takes a duplicate, and the number is freed again. */
static int adopt_new(sley_stream **out, int fd)
{
    int status = sley_stream_from_fd(out, fd);
    if (status < 0 || sley__fd_is_standard(fd))
        sley__fd_close(fd);
    return status;
}

static int open_pair(sley_stream **first, sley_stream **second, int (*open_ends)(int ends[2]))
{
    if (!first || !second || first == second) {
        sley_log("a pair of streams needs two places to be stored in");
        return -EINVAL;
    }
    *first = *second = NULL;
    int ends[2];
    int status = open_ends(ends);
    if (status < 0)
        return status;
    int first_status = adopt_new(first, ends[0]);
    int second_status = adopt_new(second, ends[1]);
    if (first_status == 0 && second_status == 0)
        return 0;
    sley_stream_close(*first);
    sley_stream_close(*second);
    *first = *second = NULL;
    return first_status < 0 ? first_status : second_status;
}

int sley_pipe(sley_stream **reader, sley_stream **writer)
{
    return open_pair(reader, writer, sley__pipe_open);
}

static int open_sockets(int ends[2]) { return sley__unix_open_pair(SOCK_STREAM, ends); }

int sley_stream_pair(sley_stream **first, sley_stream **second)
{
    return open_pair(first, second, open_sockets);
}
