/* The simulated kernel: clocks and sockets in memory, for one thread.
 *
 * While a thread is in a world, src/os sends its calls here instead of to Linux. They behave like
 * their namesakes in platform/io/socket.h. No result depends on a real clock, an address in memory
 * or an earlier world, so one seed gives one run. */
#ifndef SLEY_PLATFORM_SIM_SIM_H
#define SLEY_PLATFORM_SIM_SIM_H

#include "base/list.h"
#include "platform/io.h"

#include <sley/sim.h>

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>

typedef struct sley__world sley__world;

/* ---- Worlds ---- */

/* The calling thread's, or NULL. */
#define sley__sim (sley__tls.world)

SLEY__INLINE bool sley__simulated(void) { return sley__unlikely(sley__sim); }

/* NULL if there is no memory. */
sley__world *sley__world_create(int64_t seed);

/* The descriptors that are left give -EBADF from then on. The thread has left the world. */
void sley__world_destroy(sley__world *world);

/* With NULL, the thread returns to the real one. */
void sley__world_enter(sley__world *world);

/* Logs that `what` cannot be simulated, and gives -ENOTSUP. */
SLEY__COLD int sley__sim_refuse(const char *what);

/* The table of a thread that is in a world. */
extern const sley__io sley__sim_io;

/* Makes a table of the system's refuse whatever would reach the network. */
void sley__sim_take_offline(sley__io *io);

static inline bool sley__sim_offline(void) { return sley__tls.io->offline; }

/* ---- Time ---- */

/* clock_gettime(), or the world's. Calling through it costs the real clocks no test. */
extern SLEY__THREAD_LOCAL int (*sley__get_time)(clockid_t clock, struct timespec *out);

/* Far enough from overflow for sums of times. The steady clock stops there. */
#define SLEY__SIM_END_OF_TIME (INT64_MAX / 2)

sley_ns sley__sim_now(void);

/* When something next happens by itself, or SLEY_FOREVER. */
sley_ns sley__sim_next(void);

/* Moves the clocks on, and lets happen what is due on the way. */
void sley__sim_pass(sley_ns duration);

/* A descriptor that is readable from a time on the wall clock. A world has one at most. */
int sley__sim_wall_timer_open(void);
void sley__sim_wall_timer_set(sley_ns utc);

/* ---- Descriptors ---- */

/* Linux's numbers stay below this, so a raw call on a simulated descriptor fails. */
enum { SLEY__SIM_FIRST_FD = 1 << 30 };

static inline bool sley__sim_owns(int fd) { return fd >= SLEY__SIM_FIRST_FD; }

void sley__sim_close(int fd);

/* Which of `events`, POLLERR and POLLHUP hold now. */
int sley__sim_events(int fd, int events);

/* A list that the descriptor keeps for the back end. NULL if it is not open. */
sley__list *sley__sim_requests(int fd);

/* Descriptors whose events may have changed are stirred. Taking gives one of them, or -1. */
void sley__sim_stir(int fd);
int sley__sim_take_stirred(void);

/* ---- Sockets ---- */

int sley__sim_open(int family, int type);
int sley__sim_open_pair(int type, int ends[2]);
int sley__sim_get(int fd, int level, int option);
int sley__sim_set(int fd, int level, int option, int value);
int sley__sim_bind(int fd, const struct sockaddr_storage *address, socklen_t length);
int sley__sim_addr(int fd, bool of_peer, struct sockaddr_storage *address, socklen_t *length);
int sley__sim_connect(int fd, const struct sockaddr_storage *address, socklen_t length);

int sley__sim_listen(int fd, int backlog);
int sley__sim_accept(int fd, struct sockaddr_storage *peer, socklen_t *length);
ssize_t sley__sim_recv(int fd, void *buffer, size_t capacity);
ssize_t sley__sim_send(int fd, const struct iovec parts[], size_t count);
int sley__sim_shutdown(int fd, int how);
void sley__sim_abort(int fd);
size_t sley__sim_undelivered(int fd);

/* Sends one datagram to `msg_name`, or to the peer; from `local`, unless that is NULL. */
ssize_t sley__sim_send_datagram(int fd, const struct msghdr *message, const struct in6_addr *local);

/* Takes one into the first part, and its sender into `msg_name`. `*local` is where it came to, or
 * zero unless the socket has asked for that. */
ssize_t sley__sim_recv_datagram(int fd, struct msghdr *message, struct in6_addr *local);

#endif
