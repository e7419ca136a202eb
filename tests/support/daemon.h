/* Real servers on loopback, and certificates for them. These calls block the thread, and belong
 * on the test's own stack or in its fixtures.
 *
 *     struct daemon nginx;
 *     daemon_open(&nginx, "nginx");
 *     daemon_configure(&nginx, "server { listen %s; return 200; }", nginx.ports[0].address);
 *     daemon_start(&nginx);
 *     ...
 *     daemon_close(&nginx);
 *
 * A server also ends when the thread that started it does, by a crash too. */
#ifndef SLEY_TESTS_DAEMON_H
#define SLEY_TESTS_DAEMON_H

#include "net.h"

struct daemon {
    const char *kind;
    int pid;              /* As script_start() gives it. 0 while it is not running. */
    char folder[256];     /* Its working folder, with its output in the file `log`. */
    struct port ports[8]; /* Kept free for it, also while it is down. It must use the first. */
    int udp;              /* Reserves the first port for UDP too, or is -1. */
};

/* `kind` is "nginx", "redis", "dnsmasq", "postgres" or "s_server". All but nginx listen on
 * ports[0] unasked. */
void daemon_open(struct daemon *d, const char *kind);
/* Adds a line to its configuration; for nginx, to the http block. */
void daemon_configure(struct daemon *d, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Starts it, or starts it again, and waits until it answers. */
void daemon_start(struct daemon *d);
/* Ends it without warning, and waits until it is gone. */
void daemon_kill(struct daemon *d);
/* Freezes it, and lets it go on. */
void daemon_pause(struct daemon *d);
void daemon_resume(struct daemon *d);
/* Kills it if it runs, and removes its folder. */
void daemon_close(struct daemon *d);
/* Keeps a running server, which is slow to start, for the program's later tests. It is closed at
 * exit, and cannot be started again. A program has one such server, and `d` must be static. */
void daemon_keep(struct daemon *d);

/* A connection string for a "postgres" at `address`, with no TLS. Valid until the next call. */
const char *postgres_conninfo(const char *address);

/* The path of a file that certificates.sh makes, such as "ca.pem" or "good.key". They are made at
 * the first call, and last until the program exits. */
const char *certificate_path(const char *name);

/* Runs shell commands, which must succeed, in a folder such as certificate_path("."). */
void run_shell(const char *folder, const char *commands);

#endif
