/* Answers the framed calls of a program that it connects to, in the reverse order of each read. */
#include "../streams.h"
#include "load.h"

#include <errno.h>

static int fd;

static bool turn(long *requests)
{
    static call_frame in[CALL_SLOTS], out[CALL_SLOTS];
    static size_t held;
    ssize_t size = recv(fd, (char *)in + held, sizeof in - held, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN)
        return false;
    CHECK(size > 0);
    held += (size_t)size;
    size_t count = held / CALL_SIZE;
    for (size_t i = 0; i < count; i++) {
        CHECK(in[i].length == htonl(CALL_SIZE - sizeof in->length));
        out[count - 1 - i] = in[i];
    }
    held %= CALL_SIZE;
    memmove(in, in + count, held);
    CHECK(send(fd, out, count * CALL_SIZE, MSG_NOSIGNAL) == (ssize_t)(count * CALL_SIZE));
    *requests += (long)count;
    return true;
}

int main(int argc, char **argv)
{
    load l = load_from_arguments(argc, argv, 1, CALLS_IN_FLIGHT);
    fd = connect_to(loopback(l.port));
    load_warm_up(turn);
    load_measure(&l, turn);
    return 0;
}
