/* Reads a list of servers. */
#include "servers.h"

#include <string.h>

static bool parse_server(struct ares_addr_port_node *node, const char *text)
{
    struct in6_addr bare = {0};
    sley_addr addr;
    *node = (struct ares_addr_port_node){.family = sley__dns_parse_literal(text, &bare)};
    memcpy(&node->addr, &bare, sizeof bare);
    if (node->family != AF_UNSPEC)
        return true;
    if (sley_addr_parse(&addr, text) < 0)
        return false;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    memcpy(&v4, &addr.storage, sizeof v4);
    memcpy(&v6, &addr.storage, sizeof v6);
    node->family = v4.sin_family;
    node->udp_port = node->tcp_port = ntohs(v4.sin_port); /* Both forms have it there. */
    if (node->family == AF_INET)
        node->addr.addr4 = v4.sin_addr;
    else
        memcpy(&node->addr.addr6, &v6.sin6_addr, sizeof v6.sin6_addr);
    return node->udp_port &&
           (node->family == AF_INET || (node->family == AF_INET6 && !v6.sin6_scope_id));
}

const char *sley__dns_parse_servers(sley__dns_servers *servers, const char *text)
{
    static const char separators[] = ", \t\n";
    servers->count = 0;
    if (!text)
        return NULL;
    for (text += strspn(text, separators); *text; text += strspn(text, separators)) {
        char word[SLEY_ADDR_TEXT] = "";
        size_t size = strcspn(text, separators);
        if (servers->count == SLEY__DNS_MAX_SERVERS)
            return "there are more than 8 servers";
        if (size >= sizeof word ||
            !parse_server(&servers->nodes[servers->count++], memcpy(word, text, size)))
            return "a server is not of the form 10.0.0.1, 10.0.0.1:53, ::1 or [::1]:53";
        text += size;
    }
    return servers->count ? NULL : "the list of servers is empty";
}
