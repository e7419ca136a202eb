/* The simulated kernel: clocks and sockets in memory, for one real thread.
 *
 * While a thread is in a world, its table of I/O calls (platform/io.h) leads here instead of to the
 * system. No result depends on a real clock, an address in memory or an earlier world, so one seed
 * gives one run. */
#ifndef SLEY_PLATFORM_SIM_SIM_H
#define SLEY_PLATFORM_SIM_SIM_H

#include "base/list.h"
#include "platform/io/datagram.h"
#include "platform/io/names.h"
#include "platform/io/socket.h"

#include <sley/sim.h>

#include <time.h>

typedef struct sley__world sley__world;

/* ---- Worlds ---- */

/* The calling thread's, or NULL. */
#define sley__sim (sley__tls.world)

SLEY__INLINE bool sley__simulated(void) { return sley__unlikely(sley__sim); }

/* SLEY_SEED; 0 if it is not set; or -EINVAL, logged. */
int64_t sley__seed_from_environment(void);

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

/* ---- Time ---- */

extern const struct sley__clocks sley__sim_clocks;
extern const struct sley__backends sley__sim_backends;

/* Far enough from overflow for sums of times. The steady clock stops there. */
#define SLEY__SIM_END_OF_TIME (INT64_MAX / 2)

sley_ns sley__sim_now(void);

/* When something next happens by itself, or SLEY_FOREVER. */
sley_ns sley__sim_next(void);

/* Moves the clocks on, and lets happen what is due on the way. */
void sley__sim_pass(sley_ns duration);

/* A descriptor that is readable from a time on the wall clock. */
int sley__sim_wall_timer_open(void);
void sley__sim_wall_timer_set(int fd, sley_ns utc);

/* ---- Descriptors ---- */

/* Linux's numbers stay below this, so a raw call on a simulated descriptor fails. */
enum { SLEY__SIM_FIRST_FD = 1 << 30 };

static inline bool sley__sim_owns(int fd) { return fd >= SLEY__SIM_FIRST_FD; }

void sley__sim_close(int fd);

/* Which of `events`, POLLERR and POLLHUP hold now. */
int sley__sim_events(int fd, int events);

/* A list that the descriptor keeps for the back end. NULL if it is not open. */
sley__list *sley__sim_requests(int fd);

/* Marks a descriptor whose events may have changed, for the back end to look at. Taking gives one
 * that is marked, or -1. */
void sley__sim_mark_changed(int fd);
int sley__sim_take_changed(void);

/* Hands the requests that those changes have made ready to their back ends, and wakes them. */
void sley__sim_find_due(void);

extern const struct sley__pipes sley__sim_pipes;
extern const struct sley__signals sley__sim_signals;

/* Hands a signal from 1 to SLEY__LAST_SIGNAL to each catcher of it. False if there is none. */
bool sley__sim_deliver_signal(int signo);

/* ---- The network ---- */

extern const sley__sockets sley__sim_sockets;
extern const sley__datagrams sley__sim_datagrams;
extern const sley__names sley__sim_names, sley__sim_offline_names;

/* Entries of those tables that the rest of the simulation calls too. */
int sley__sim_open(int family, int type);
ssize_t sley__sim_recv(int fd, void *buffer, size_t capacity);

#endif
