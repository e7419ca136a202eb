/* A descriptor that another main loop can poll: it is readable once its bell has been rung, from
 * a deadline on, and while a descriptor that it relays is. */
#ifndef SLEY_PLATFORM_IO_EMBED_NOTIFIER_H
#define SLEY_PLATFORM_IO_EMBED_NOTIFIER_H

#include <sley/base.h>

typedef struct sley__notifier {
    int fd;
    int bell_fd; /* An eventfd. */
    int timer_fd;
    sley_ns deadline;
} sley__notifier;

/* 0, or a negative errno with nothing left open. */
int sley__notifier_open(sley__notifier *notifier);
void sley__notifier_close(sley__notifier *notifier);

/* 0 or a negative errno. */
int sley__notifier_relay(const sley__notifier *notifier, int fd);
/* Pauses and resumes that, and cannot fail. */
void sley__notifier_mute(const sley__notifier *notifier, int fd, bool muted);

/* From any thread. */
void sley__notifier_signal(const sley__notifier *notifier);

/* Forgets that the bell was rung. */
void sley__notifier_reset(const sley__notifier *notifier);

/* On the steady clock. */
void sley__notifier_set(sley__notifier *notifier, sley_ns deadline);

#endif
