/* Stream conformance over a pair of Unix sockets, or on Windows of TCP sockets. */
#include "support/conformance/conformance.h"

int main(int argc, char **argv)
{
    static const struct stream_kind pair = {open_stream_pair, .duplex = true,
                                            .shows_reset = !HAS_POSIX};
    return run_stream_conformance(&pair, argc, argv);
}
