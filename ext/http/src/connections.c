/* Knows an engine's connections by their addresses, and whether the server has given one up. */
#include "connections.h"

#include <stdlib.h>
#include <string.h>

typedef sley__http_connection connection;

static connection **bucket_of(sley__http_connections *all, int local_port)
{
    return local_port < 0 ? &all->unknown : &all->buckets[local_port % SLEY__HTTP_BUCKETS];
}

static void insert(sley__http_connections *all, connection *c)
{
    connection **bucket = bucket_of(all, c->local_port);
    c->next = *bucket;
    *bucket = c;
}

connection *sley__http_connections_add(sley__http_connections *all, int fd,
                                       const struct curl_sockaddr *peer)
{
    connection *c = calloc(1, sizeof *c);
    if (!c)
        return NULL;
    c->fd = fd;
    c->local_port = -1;
    c->peer_port = sley__http_split_address(peer, c->peer_ip);
    insert(all, c);
    return c;
}

void sley__http_connections_remove(sley__http_connections *all, connection *c)
{
    if (!c)
        return;
    connection **link = bucket_of(all, c->local_port);
    while (*link != c)
        link = &(*link)->next;
    *link = c->next;
    free(c);
}

/* The kernel chooses a socket's port as it connects, so after the socket was added. */
static void learn_local_ports(sley__http_connections *all)
{
    for (connection *c; (c = all->unknown);) {
        all->unknown = c->next;
        c->local_port = sley__http_socket_port(c->fd);
        insert(all, c);
    }
}

int sley__http_connections_find(sley__http_connections *all, int local_port, const char *peer_ip,
                                int peer_port)
{
    if (local_port <= 0)
        return -1;
    learn_local_ports(all);
    int fd = -1, count = 0;
    for (const connection *c = *bucket_of(all, local_port); c; c = c->next) {
        if (c->local_port == local_port && c->peer_port == peer_port &&
            strcmp(c->peer_ip, peer_ip) == 0) {
            fd = c->fd;
            count++;
        }
    }
    return count == 1 ? fd : -1;
}

bool sley__http_connection_shut_if_stale(const connection *c)
{
    /* On HTTP/1.1, input before the request, such as a 408, would be taken for its response. */
    if (c->version == 0 || !sley__http_socket_has_ended(c->fd, c->version == 1))
        return false;
    (void)shutdown(c->fd, SHUT_RDWR); /* It fails only if the connection was reset already. */
    return true;
}
