/* Stream conformance over a pipe. */
#include "support/conformance/conformance.h"

int main(int argc, char **argv)
{
    static const struct stream_kind pipes = {.open_pair = open_pipe_pair};
    return run_stream_conformance(&pipes, argc, argv);
}
