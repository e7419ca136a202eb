/* Stream conformance through two layers over Unix sockets, where only the layers show a reset. */
#include "support/conformance/conformance.h"
#include "support/framing.h"

static int open_stacked_pair(sley_stream **writer, sley_stream **reader)
{
    int status = open_stream_pair(writer, reader);
    return status < 0 ? status : frame_pair(*writer, *reader, 2);
}

int main(int argc, char **argv)
{
    static const struct stream_kind kind = {open_stacked_pair, .duplex = true, .shows_reset = true};
    return run_stream_conformance(&kind, argc, argv);
}
