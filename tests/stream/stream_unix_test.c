/* Stream conformance over a Unix connection, whose reading end is ready for descriptors. */
#include "support/conformance/conformance.h"

static int connect_and_expect_fds(sley_stream **writer, sley_stream **reader)
{
    int status = open_unix_pair(writer, reader);
    return status < 0 ? status : sley_stream_expect_fds(*reader, 1);
}

int main(int argc, char **argv)
{
    static const struct stream_kind kind = {connect_and_expect_fds, .duplex = true};
    return run_stream_conformance(&kind, argc, argv);
}
