/* Knows an engine's connections by their addresses, and whether the server has given one up.
 *
 * libcurl's own check is not enough. 7.88 takes any input, even a TLS close_notify, as a sign of
 * life, and 8.22 does not look within a second of the last use. */
#ifndef SLEY_HTTP_CONNECTIONS_H
#define SLEY_HTTP_CONNECTIONS_H

#include "transfer.h"

typedef struct sley__http_connection {
    struct sley__http_connection *next; /* In its bucket. */
    int fd;
    int version;    /* Of HTTP, once the server has answered on it; 0 before. */
    int local_port; /* -1 until the kernel has been asked for it. */
    int peer_port;
    char peer_ip[SLEY__HTTP_IP_TEXT];
} sley__http_connection;

enum { SLEY__HTTP_BUCKETS = 251 };

/* A hash table by local port. It is empty when zeroed. */
typedef struct sley__http_connections {
    sley__http_connection *buckets[SLEY__HTTP_BUCKETS];
    sley__http_connection *unknown; /* Those whose port is -1. */
} sley__http_connections;

/* For a socket that is about to connect to `peer`. NULL if there is no memory. */
sley__http_connection *sley__http_connections_add(sley__http_connections *all, int fd,
                                                  const struct curl_sockaddr *peer);
/* Frees the connection. NULL is ignored. */
void sley__http_connections_remove(sley__http_connections *all, sley__http_connection *c);
/* The socket with these addresses; -1 unless there is exactly one. */
int sley__http_connections_find(sley__http_connections *all, int local_port, const char *peer_ip,
                                int peer_port);

/* For a connection that no transfer is reading. If the server has given it up, this shuts it down,
 * so that nothing more can be sent on it, and gives true. */
bool sley__http_connection_shut_if_stale(const sley__http_connection *c);

#endif
