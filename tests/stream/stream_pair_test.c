/* Stream conformance over a pair of Unix sockets, or on Windows of TCP sockets. */
#include "support/conformance/conformance.h"

int main(int argc, char **argv)
{
    bool is_tcp = !HAS_POSIX && sley_sim_seed() == 0; /* The simulation has Unix sockets. */
    const struct stream_kind pair = {open_stream_pair, .duplex = true, .shows_reset = is_tcp};
    return run_stream_conformance(&pair, argc, argv);
}
