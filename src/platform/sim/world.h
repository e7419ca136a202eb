/* What the parts of the simulated kernel share. */
#ifndef SLEY_PLATFORM_SIM_WORLD_H
#define SLEY_PLATFORM_SIM_WORLD_H

#include "base/table.h"
#include "platform/io/parts.h"
#include "platform/sim/sim.h"
#include "platform/sim/threads.h"

/* Makes something happen at a simulated time, such as a packet's arrival. It cannot be cancelled.
 */
typedef struct sley__sim_timer {
    struct sley__sim_timer *left, *right;
    sley_ns at;
    uint64_t number; /* Timers with the same time fire in the order in which they were set. */
    void (*fire)(struct sley__sim_timer *timer);
} sley__sim_timer;

/* A host, with IPv4 as ::ffff:A.B.C.D, and a port. Zeros stand for any. */
typedef struct sley__sim_endpoint {
    struct in6_addr host;
    uint16_t port;
} sley__sim_endpoint;

typedef struct sley__unix_name {
    uint8_t length; /* 0 for none. */
    char bytes[SLEY__UNIX_PATH_SIZE];
} sley__unix_name;

/* The family of its socket tells which. */
typedef union sley__sim_name {
    sley__unix_name path;
    sley__sim_endpoint endpoint;
} sley__sim_name;

/* The types of descriptor beside SOCK_STREAM and SOCK_DGRAM. */
enum { SLEY__SIM_WALL_TIMER = -1, SLEY__SIM_CATCHER = -2 };

enum { SLEY__SIM_READING_END = 1, SLEY__SIM_WRITING_END };

typedef struct sley__sim_socket {
    int fd, family, type;
    uint64_t serial; /* Unlike `fd`, never used again. */
    bool bound, reuses_port, ipv6_only, reports_local, listening, connected, changed;
    sley__sim_name name;
    sley__link bound_link, changed_link;
    sley__list requests;

    sley__list queue;     /* Datagrams, or connections to accept. */
    size_t queued, limit; /* In bytes, connections or signals. */

    struct sley__sim_end *end; /* Of a connection. */
    int pipe_end;              /* 0 unless the connection is a pipe. */

    sley__sim_name peer; /* Of a datagram socket. */
    int peer_fd;
    uint64_t peer_serial;
    int error;

    sley_ns wall_due;                    /* Of a wall timer. */
    struct sley__sim_arrivals *arrivals; /* Of a catcher, from malloc(). */
} sley__sim_socket;

enum { SLEY__SIM_BUCKETS = 512 };

struct sley__world {
    sley__link link; /* For a forked child. */
    int64_t seed;
    uint64_t random, serials;
    sley_ns now, wall_offset;
    sley__sim_timer *timers;
    sley__list wall_timers, catchers; /* Descriptors, by their `bound_link`. */
    sley__sim_scheduler scheduler;

    sley__sim_socket **sockets;
    size_t capacity, lowest_free, open_count, most_sockets;
    int first_fd;
    unsigned ports_given;
    sley__list changed, connections, in_flight;
    sley__table paths; /* The last datagram in flight between each two endpoints. */
    sley__list rules, partitions, hosts;
    sley__table hosts_by_name;
    sley__list locals;         /* Of sley_sim_local(). */
    struct sley__audit *audit; /* NULL unless a search audits this run. */
    sley__list bound[SLEY__SIM_BUCKETS];
};

/* ---- world.c ---- */

void sley__sim_schedule(sley__sim_timer *timer, sley_ns at, void (*fire)(sley__sim_timer *));
bool sley__sim_chance(double chance);

/* From 0 to `most`. */
static inline sley_ns sley__sim_up_to(sley_ns most)
{
    return (sley_ns)sley_sim_random((uint64_t)most + 1);
}

/* For a list of blocks from malloc() that each begin with their link. */
void sley__sim_free_all(sley__list *list);

/* ---- names.c ---- */

bool sley__sim_host_is_any(const struct in6_addr *host);

/* 0 or a negative errno. */
int sley__sim_name_read(sley__sim_name *out, int family, const void *address, socklen_t length);
socklen_t sley__sim_name_write(void *address, int family, const sley__sim_name *name);

/* Stores the source endpoint for a packet from `s` to `*to`, and binds `s` first if it is unbound.
 * A wildcard in `*to` becomes loopback. Returns 0 or a negative errno. */
int sley__sim_route(sley__sim_socket *s, sley__sim_endpoint *to, sley__sim_endpoint *from);

/* The socket that takes what is sent to a name, or NULL. `from` is NULL for a Unix name. */
sley__sim_socket *sley__sim_find(int type, const sley__sim_name *to,
                                 const sley__sim_endpoint *from);

/* Why a socket of `type` cannot reach a Unix name that sley__sim_find() does not find. */
int sley__sim_why_absent(int type, const sley__sim_name *name);

int sley__sim_bind(int fd, const sley_addr *addr, sley__bind_purpose purpose, bool reuse_port);
void sley__sim_unbind(sley__sim_socket *s);

/* ---- resolver.c ---- */

enum { SLEY__SIM_NAME_SIZE = 256, SLEY__SIM_MOST_ADDRESSES = 16 };

/* How a look-up ends. It has an error, or at least one address. */
typedef struct sley__sim_answer {
    sley_ns delay, jitter;
    int error;
    size_t count;
    char addresses[SLEY__SIM_MOST_ADDRESSES][SLEY__HOST_TEXT];
} sley__sim_answer;

typedef struct sley__sim_host {
    sley__link link;
    sley__entry entry;
    char name[SLEY__SIM_NAME_SIZE];
    sley__sim_answer answer;
} sley__sim_host;

/* An empty name stands for all that are not set. Returns 0, -ENOMEM, or -EINVAL if it is too long.
 */
int sley__sim_set_host(const char *name, const sley__sim_answer *answer);

/* ---- socket.c ---- */

/* NULL if it is not open. */
sley__sim_socket *sley__sim_socket_at(int fd);

/* The same, with the error for a call on it: 0, -EBADF, or -ENOTSUP for a real descriptor. */
int sley__sim_socket_get(sley__sim_socket **out, int fd);

/* ---- faults.c ---- */

/* Two patterns of endpoints, and the faults between them. A partition leaves `faults` zero. */
typedef struct sley__sim_rule {
    sley__link link;
    sley__sim_endpoint endpoints[2];
    sley_sim_faults faults;
} sley__sim_rule;

/* Adds a copy: 0 or -ENOMEM. */
int sley__sim_rules_add(sley__list *rules, const sley__sim_rule *wanted);

/* Removes the rules whose patterns lie within `endpoints`. */
void sley__sim_rules_remove(sley__list *rules, const sley__sim_endpoint endpoints[2],
                            bool either_way);

const sley_sim_faults *sley__sim_faults(const sley__sim_endpoint *from,
                                        const sley__sim_endpoint *to);
sley_ns sley__sim_latency(const sley_sim_faults *faults);
bool sley__sim_partitioned(const sley__sim_endpoint *a, const sley__sim_endpoint *b);

/* Whether the two endpoints lie in the two patterns, in either order. */
bool sley__sim_endpoints_between(const sley__sim_endpoint patterns[2], const sley__sim_endpoint *a,
                                 const sley__sim_endpoint *b);

/* ---- stream.c and datagram.c ---- */

/* For sley__sim_sockets. */
int sley__sim_listen(int fd, int backlog);
int sley__sim_accept(int fd, sley_addr *peer);
ssize_t sley__sim_send(int fd, const struct iovec parts[], size_t count);
int sley__sim_shutdown(int fd, int how);
void sley__sim_abort(int fd);
size_t sley__sim_undelivered(int fd);

int sley__sim_stream_connect(sley__sim_socket *s, sley__sim_name *to);
int sley__sim_stream_pair(sley__sim_socket *a, sley__sim_socket *b);
int sley__sim_stream_events(const sley__sim_socket *s);
const sley__sim_name *sley__sim_stream_name(const sley__sim_socket *s, bool of_peer);
void sley__sim_stream_close(sley__sim_socket *s);
ssize_t sley__sim_streams_reset(const sley__sim_endpoint between[2]);
void sley__sim_streams_free(sley__world *world);

int sley__sim_datagram_connect(sley__sim_socket *s, sley__sim_name *to);
void sley__sim_datagram_join(sley__sim_socket *s, const sley__sim_socket *peer);
int sley__sim_datagram_events(const sley__sim_socket *s);
void sley__sim_datagram_close(sley__sim_socket *s);

#endif
