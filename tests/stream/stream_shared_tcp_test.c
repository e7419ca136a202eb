/* Stream conformance over blocking TCP sockets that were opened elsewhere. */
#include "support/conformance/conformance.h"
#include "support/net.h"

#include <unistd.h>

static int adopt_tcp_pair(sley_stream **writer, sley_stream **reader)
{
    struct port port = listening_port(LOOPBACK4);
    int client = raw_connect(port.address);
    int server = raw_accept(port.fd);
    close(port.fd);
    limit_kernel_buffers(client);
    limit_kernel_buffers(server);
    int status = sley_stream_from_fd(writer, client);
    return status < 0 ? status : sley_stream_from_fd(reader, server);
}

int main(int argc, char **argv)
{
    static const struct stream_kind tcp = {adopt_tcp_pair, .duplex = true, .shows_reset = true};
    return run_stream_conformance(&tcp, argc, argv);
}
