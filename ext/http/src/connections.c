/* Knows an engine's connections by their addresses, and whether the server has given one up. */
#include "connections.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

typedef sley__http_connection connection;

typedef union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} address;

/* 0 unless it is an IP address. */
static int port_of(const address *a)
{
    return a->any.sa_family == AF_INET    ? ntohs(a->v4.sin_port)
           : a->any.sa_family == AF_INET6 ? ntohs(a->v6.sin6_port)
                                          : 0;
}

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
    address a = {0};
    memcpy(&a, &peer->addr, peer->addrlen < sizeof a ? peer->addrlen : sizeof a);
    c->fd = fd;
    c->local_port = -1;
    c->peer_port = port_of(&a);
    (void)inet_ntop(peer->family,
                    peer->family == AF_INET ? (void *)&a.v4.sin_addr : &a.v6.sin6_addr, c->peer_ip,
                    sizeof c->peer_ip);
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
        address local = {0};
        (void)getsockname(c->fd, &local.any, &(socklen_t){sizeof local});
        c->local_port = port_of(&local);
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
    struct pollfd state = {.fd = c->fd, .events = c->version == 1 ? POLLIN | POLLRDHUP : POLLRDHUP};
    if (c->version == 0 || poll(&state, 1, 0) <= 0)
        return false;
    (void)shutdown(c->fd, SHUT_RDWR); /* It fails only if the connection was reset already. */
    return true;
}
