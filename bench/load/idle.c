/* Opens CONNECTIONS that each make one request and then idle. Prints the server's RSS for each. */
#include "../streams.h"
#include "load.h"

enum { MOST_CONNECTIONS = 20000, WARM_UP = 100, REQUEST = 64 };

static void open_connections(int count, int port)
{
    for (int i = 0; i < count; i++) {
        char request[REQUEST] = "idle", reply[REQUEST];
        int fd = connect_to(loopback(port));
        CHECK(send(fd, request, REQUEST, MSG_NOSIGNAL) == REQUEST);
        CHECK(recv(fd, reply, REQUEST, MSG_WAITALL) == REQUEST && !memcmp(reply, request, REQUEST));
    }
}

int main(int argc, char **argv)
{
    load l = load_from_arguments(argc, argv, MOST_CONNECTIONS, 1);
    open_connections(WARM_UP, l.port);
    long before = rss_bytes_of(l.server);
    open_connections(l.connections, l.port);
    print_figure(average(rss_bytes_of(l.server) - before, l.connections), "bytes");
    return 0;
}
