/* Stream conformance over a pipe. */
#include "support/conformance.h"

static int open_pipe(sley_stream **writer, sley_stream **reader)
{
    return sley_pipe(reader, writer);
}

int main(int argc, char **argv)
{
    static const struct stream_kind pipes = {.open_pair = open_pipe};
    return run_stream_conformance(&pipes, argc, argv);
}
