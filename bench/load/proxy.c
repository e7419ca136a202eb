/* Plays both the clients of a proxy and its target, and streams bytes from the one to the other.
 *
 * To stay ahead of the proxy, it has the kernel discard most of what arrives. The first bytes of
 * each read are compared, which shows any loss or repeat. */
#include "../streams.h"
#include "load.h"

#include <errno.h>

enum { MOST_CONNECTIONS = 64, PERIOD = 65521, WRITE = 256 * 1024, COMPARED = 64 };

static struct flow {
    int client, target;
    size_t sent, received;
} flows[MOST_CONNECTIONS];

static load l;
static char pattern[PERIOD + WRITE];

static size_t moved(ssize_t result)
{
    CHECK(result > 0 || (result < 0 && errno == EAGAIN));
    return result > 0 ? (size_t)result : 0;
}

static bool turn(long *bytes)
{
    bool busy = false;
    for (struct flow *f = flows; f < flows + l.connections; f++) {
        static char data[4 * WRITE];
        size_t sent =
            moved(send(f->client, pattern + f->sent % PERIOD, WRITE, MSG_DONTWAIT | MSG_NOSIGNAL));
        size_t size = moved(recv(f->target, data, COMPARED, MSG_DONTWAIT));
        CHECK(memcmp(data, pattern + f->received % PERIOD, size) == 0);
        if (size != 0)
            size += moved(recv(f->target, data, sizeof data, MSG_DONTWAIT | MSG_TRUNC));
        f->sent += sent;
        f->received += size;
        *bytes += (long)size;
        busy |= sent + size != 0;
    }
    return busy;
}

int main(int argc, char **argv)
{
    l = load_from_arguments(argc, argv, MOST_CONNECTIONS, 1);
    l.counts_bytes = true;
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = i < PERIOD ? (char)random_below(256) : pattern[i - PERIOD];
    struct sockaddr_in target = proxy_target(l.port);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0);
    CHECK(bind(listener, (struct sockaddr *)&target, sizeof target) == 0 &&
          listen(listener, 1) == 0);
    for (int i = 0; i < l.connections; i++) {
        flows[i].client = connect_to(loopback(l.port));
        flows[i].target = accept(listener, NULL, NULL);
        CHECK(flows[i].target >= 0);
    }
    load_warm_up(turn);
    load_measure(&l, turn);
    for (int i = 0; i < l.connections; i++)
        CHECK(flows[i].received > 0);
    return 0;
}
