/* Stream conformance over TCP on IPv6. */
#include "support/conformance/conformance.h"
#include "support/net.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    if (has_ipv6())
        return run_tcp_conformance(LOOPBACK6, argc, argv);
    puts("skipped: there is no IPv6 loopback address");
    return EXIT_SKIPPED;
}
