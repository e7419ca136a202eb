/* A descriptor that another main loop can poll. It is readable after a signal, from a deadline on,
 * and while the back end that opened it has I/O to report. */
#ifndef SLEY_PLATFORM_IO_EMBED_NOTIFIER_H
#define SLEY_PLATFORM_IO_EMBED_NOTIFIER_H

#include <sley/base.h>

#include <stdbool.h>

typedef struct sley__notifier sley__notifier;

typedef struct sley__notifier_class {
    void (*signal)(sley__notifier *notifier); /* From any thread. */
    void (*reset)(sley__notifier *notifier);  /* Forgets the signals so far. */
    /* Replaces the deadline, which is on the steady clock. It is SLEY_FOREVER at first. */
    void (*set_deadline)(sley__notifier *notifier, sley_ns deadline);
    /* While it is muted, I/O that stays unreported does not keep the descriptor readable. */
    void (*mute)(sley__notifier *notifier, bool muted);
    void (*close)(sley__notifier *notifier);
} sley__notifier_class;

struct sley__notifier {
    const sley__notifier_class *cls;
    int fd;
};

#endif
