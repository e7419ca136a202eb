/* What the DNS client asks of the system. */
#ifndef SLEY_DNS_PLATFORM_H
#define SLEY_DNS_PLATFORM_H

#include <sley/sley.h>

/* The calls that replace those used here are newer than Debian 12's c-ares. */
#define CARES_NO_DEPRECATED
#include <ares.h>

/* Initialises c-ares the first time, and has other callers wait for that. */
void sley__dns_start_ares(void);

/* ---- Sockets. A call that fails gives -1, and leaves its cause where c-ares looks for it. ---- */

/* The socket does not block, and no child process gets it. */
int sley__dns_socket_open(int family, int type, int protocol);
int sley__dns_socket_close(int fd);
/* It raises no signal. Of a stream's parts it may send only the first. */
ssize_t sley__dns_socket_send(int fd, const struct iovec *parts, int count);
ssize_t sley__dns_socket_receive(int fd, void *buffer, size_t capacity, struct sockaddr *from,
                                 ares_socklen_t *from_size);

/* Whether the call that has just failed would have had to wait. */
bool sley__dns_would_block(void);
void sley__dns_pretend_to_block(void);
/* A negative errno if that call failed for want of memory or descriptors, and otherwise 0. */
int sley__dns_shortage(void);

/* ---- Addresses as text ---- */

/* AF_INET or AF_INET6, with the bytes at the start of `*address`; AF_UNSPEC for other text. */
int sley__dns_parse_literal(const char *text, struct in6_addr *address);
void sley__dns_format_literal(int family, const void *address, char text[INET6_ADDRSTRLEN]);

#endif
