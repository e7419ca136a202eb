/* A c-ares channel whose sockets the loop watches. */
#ifndef SLEY_DNS_CHANNEL_H
#define SLEY_DNS_CHANNEL_H

#include "servers.h"

/* Whether queries offer EDNS. After REFUSED, the channel's owner opens it again with OFF. */
typedef enum sley__dns_edns { SLEY__EDNS_ON, SLEY__EDNS_REFUSED, SLEY__EDNS_OFF } sley__dns_edns;

/* Closed when zeroed. */
typedef struct sley__dns_channel {
    ares_channel ares;
    struct sley__dns_socket *sockets;
    sley__dns_edns edns;
    int error; /* Why a socket could not be opened or watched, or 0. */
    /* Called after c-ares has dealt with a socket. It may close the channel. */
    sley_fn *processed;
    void *arg;
} sley__dns_channel;

/* The caller has set `processed` and `arg`. Gives a status of c-ares. */
int sley__dns_channel_open(sley__dns_channel *c, sley__dns_servers *servers, sley_ns timeout);
/* Calls the callbacks of the queries that are left. */
void sley__dns_channel_close(sley__dns_channel *c);

#endif
