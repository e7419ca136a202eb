/* Reads a list of servers. */
#ifndef SLEY_DNS_SERVERS_H
#define SLEY_DNS_SERVERS_H

#include "query.h"

enum { SLEY__DNS_MAX_SERVERS = 8 };

typedef struct sley__dns_servers {
    struct ares_addr_port_node nodes[SLEY__DNS_MAX_SERVERS];
    size_t count; /* 0: the system's. */
} sley__dns_servers;

/* Reads the list of sley_dns_options. Gives NULL, or what is wrong with it. */
const char *sley__dns_parse_servers(sley__dns_servers *servers, const char *text);

#endif
