/* Stream conformance over a terminal in raw mode. */
#include "support/conformance/conformance.h"
#include "support/terminal.h"

static int open_terminal(sley_stream **writer, sley_stream **reader)
{
    struct terminal t = terminal_open(true);
    int status = sley_stream_from_fd(writer, t.device);
    return status < 0 ? status : sley_stream_from_fd(reader, t.master);
}

int main(int argc, char **argv)
{
    static const struct stream_kind kind = {open_terminal, .duplex = true, .is_terminal = true};
    return run_stream_conformance(&kind, argc, argv);
}
