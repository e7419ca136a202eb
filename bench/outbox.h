/* Datagrams that leave one socket in one system call. Neighbours for one destination share a send
 * that the kernel cuts up, for as long as they are equal in size; the last may be shorter. */
#ifndef OUTBOX_H
#define OUTBOX_H

#include "bench.h"

#include <netinet/udp.h>
#include <stdbool.h>

enum { OUTBOX_SENDS = 256, OUTBOX_BYTES = 1 << 18, MOST_SEGMENTS = 64, MOST_JOINED = 65000 };

typedef struct {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(uint16_t))];
    struct sockaddr_in to;
    struct iovec bytes;
    size_t segment, segments;
} outbox_send;

typedef struct {
    int fd;
    bool separate; /* No datagrams share a send. */
    unsigned count;
    size_t used;
    outbox_send sends[OUTBOX_SENDS];
    char data[OUTBOX_BYTES];
} outbox;

static inline struct msghdr outbox_message(outbox_send *s)
{
    struct msghdr m = {.msg_iov = &s->bytes, .msg_iovlen = 1};
    if (s->to.sin_port) {
        m.msg_name = &s->to;
        m.msg_namelen = sizeof s->to;
    }
    if (s->segments > 1) {
        struct cmsghdr header = {CMSG_LEN(sizeof(uint16_t)), SOL_UDP, UDP_SEGMENT};
        memcpy(s->control, &header, sizeof header);
        memcpy(s->control + CMSG_LEN(0), &(uint16_t){(uint16_t)s->segment}, sizeof(uint16_t));
        m.msg_control = s->control;
        m.msg_controllen = sizeof s->control;
    }
    return m;
}

static inline void outbox_flush(outbox *o)
{
    struct mmsghdr messages[OUTBOX_SENDS];
    for (unsigned i = 0; i < o->count; i++)
        messages[i].msg_hdr = outbox_message(&o->sends[i]);
    CHECK(o->count == 0 || sendmmsg(o->fd, messages, o->count, 0) == (int)o->count);
    o->used = o->count = 0;
}

static inline bool outbox_joins(const outbox_send *s, struct sockaddr_in to, size_t size)
{
    size_t held = s->bytes.iov_len;
    return s->to.sin_port == to.sin_port && s->to.sin_addr.s_addr == to.sin_addr.s_addr &&
           size <= s->segment && held == s->segment * s->segments && s->segments < MOST_SEGMENTS &&
           held + size <= MOST_JOINED;
}

/* Gives the room for one more datagram. `to` is null on a connected socket. */
static inline char *outbox_add(outbox *o, const struct sockaddr_in *to, size_t size)
{
    if (o->count == OUTBOX_SENDS || o->used + size > OUTBOX_BYTES)
        outbox_flush(o);
    struct sockaddr_in address = to ? *to : (struct sockaddr_in){0};
    char *room = o->data + o->used;
    if (o->count == 0 || o->separate || !outbox_joins(&o->sends[o->count - 1], address, size))
        o->sends[o->count++] = (outbox_send){.to = address, .bytes = {room, 0}, .segment = size};
    o->sends[o->count - 1].bytes.iov_len += size;
    o->sends[o->count - 1].segments++;
    o->used += size;
    return room;
}

#endif
