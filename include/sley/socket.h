/* What TCP and UDP sockets share. */
#ifndef SLEY_SOCKET_H
#define SLEY_SOCKET_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** For the calls that listen, connect or open a datagram socket. */
typedef struct sley_socket_options {
    /** Lets several sockets with this option bind one address. The kernel spreads the load. */
    bool reuse_port;
    /** How many connections may wait for a listener. 0: as many as the system allows. */
    int backlog;
    /** For sley_connect(): the literal address to leave from, such as "10.0.0.2:0" or ":4000". */
    const char *local_address;
    uint64_t reserved[4];
} sley_socket_options;

SLEY_END_DECLS

#endif
