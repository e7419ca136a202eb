/* Stream conformance over TCP on IPv4. */
#include "support/conformance/conformance.h"
#include "support/net.h"

int main(int argc, char **argv) { return run_tcp_conformance(LOOPBACK4, argc, argv); }
