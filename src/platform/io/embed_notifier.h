/* A descriptor that another main loop can poll: it is readable once its bell has been rung, from
 * a deadline on, and while a descriptor that it relays is. */
#ifndef SLEY_PLATFORM_IO_EMBED_NOTIFIER_H
#define SLEY_PLATFORM_IO_EMBED_NOTIFIER_H

#include <sley/base.h>

typedef struct sley__beacon {
    int fd;
    int bell_fd; /* An eventfd. */
    int timer_fd;
    sley_ns deadline;
} sley__beacon;

/* 0, or a negative errno with nothing left open. */
int sley__beacon_open(sley__beacon *beacon);
void sley__beacon_close(sley__beacon *beacon);

/* 0 or a negative errno. */
int sley__beacon_relay(const sley__beacon *beacon, int fd);
/* Pauses and resumes that, and cannot fail. */
void sley__beacon_mute(const sley__beacon *beacon, int fd, bool muted);

/* From any thread. */
void sley__beacon_ring(const sley__beacon *beacon);

/* Forgets that the bell was rung. */
void sley__beacon_silence(const sley__beacon *beacon);

/* On the steady clock. */
void sley__beacon_set(sley__beacon *beacon, sley_ns deadline);

#endif
