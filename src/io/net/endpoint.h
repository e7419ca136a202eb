/* Opens sockets for addresses, and reads their addresses back. */
#ifndef SLEY_IO_NET_ENDPOINT_H
#define SLEY_IO_NET_ENDPOINT_H

#include <sley/socket.h>

/* Gives a descriptor of `type`, SOCK_STREAM or SOCK_DGRAM, that suits `addr`; or a negative errno.
 * Without IPv6, it changes ":PORT" to its IPv4 form, unless `ipv6_only` is set. Short of
 * descriptors, it first gives up lingering closes. */
int sley__endpoint_open(sley_addr *addr, int type, const sley_socket_options *options);

/* Calls the user's `setup`, if there is one. Returns 0 or a negative errno. */
int sley__endpoint_set_up(int fd, const sley_addr *addr, const sley_socket_options *options);

/* Returns 0 or a negative errno. */
int sley__endpoint_local_addr(int fd, sley_addr *out);

/* For a socket that has connected to `*peer`. If no socket is bound to a port of this machine, the
 * kernel may choose that very port for the local end, and the socket is then connected to itself.
 * Tells whether that has happened. A wildcard in `*peer` is replaced by the address it led to. */
bool sley__endpoint_reached_itself(int fd, sley_addr *peer);

/* For a `describe` hook: adds "`what` ADDRESS", and a socket's descriptor and own address. */
struct sley__op_info;
void sley__describe_addr(struct sley__op_info *out, const char *what, const sley_addr *addr);
void sley__describe_socket(struct sley__op_info *out, int fd);

#endif
