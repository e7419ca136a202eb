/* What TCP and UDP sockets share. */
#ifndef SLEY_SOCKET_H
#define SLEY_SOCKET_H

#include <sley/addr.h>

SLEY_BEGIN_DECLS

/**
 * Sets options on a new socket, after sley's own and before it is bound or connected to `addr`.
 * It must not close `fd`, block, or run ops. In a simulation `fd` is no real descriptor.
 *
 * Returns: 0, or a negative errno with which the call or the attempt to connect fails.
 */
typedef int sley_socket_setup_fn(int fd, const sley_addr *addr, void *arg);

/** For the calls that listen, connect or open a datagram socket. */
typedef struct sley_socket_options {
    /** Lets several sockets with this option bind one address. The kernel spreads the load. */
    bool reuse_port;
    /** How many connections may wait for a listener. 0: as many as the system allows. */
    int backlog;
    /** For sley_connect(): the literal address to leave from, such as "10.0.0.2:0" or ":4000". */
    const char *local_address;
    /** An IPv6 socket takes no IPv4, so that "[::]:80" can stand beside "0.0.0.0:80". It has no
     * effect on a socket of another family. */
    bool ipv6_only;
    /** Called for each socket: sley_connect() opens one for each address that it tries, and borrows
     * `setup_arg` until it ends. Optional. */
    sley_socket_setup_fn *setup;
    /** Passed to `setup`. */
    void *setup_arg;
    uint64_t reserved[1];
} sley_socket_options;

SLEY_END_DECLS

#endif
