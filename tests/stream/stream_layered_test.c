/* Stream conformance through a layer over TCP. */
#include "support/conformance/conformance.h"

int main(int argc, char **argv)
{
    static const struct stream_kind kind = {open_framed_pair, .duplex = true, .shows_reset = true};
    return run_stream_conformance(&kind, argc, argv);
}
