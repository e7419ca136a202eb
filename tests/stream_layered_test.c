/* Stream conformance through a layer over TCP. */
#include "support/conformance.h"
#include "support/framing.h"

static int open_framed_pair(sley_stream **writer, sley_stream **reader)
{
    int status = open_tcp_pair(writer, reader);
    return status < 0 ? status : frame_pair(*writer, *reader, 1);
}

int main(int argc, char **argv)
{
    static const struct stream_kind kind = {open_framed_pair, .duplex = true, .shows_reset = true};
    return run_stream_conformance(&kind, argc, argv);
}
