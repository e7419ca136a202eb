/* The addresses that a connection string leads to. */
#ifndef SLEY_PG_HOSTS_H
#define SLEY_PG_HOSTS_H

#include "internal.h"

/* In the order of libpq's settings `host`, `hostaddr` and `port`. */
enum { SLEY__PG_HOST, SLEY__PG_ADDRESS, SLEY__PG_PORT, SLEY__PG_FIELDS };

/* The address is empty for a Unix socket, and the host may be. */
typedef struct sley__pg_target {
    char fields[SLEY__PG_FIELDS][SLEY_HOST_TEXT];
} sley__pg_target;

typedef struct sley__pg_hosts {
    sley__pg_target *targets;
    size_t count;
    sley_ns timeout; /* For each target. */
} sley__pg_hosts;

/* Reads the client's settings, and looks each name up. A name that has no address is left out, with
 * the cause in `result`. `hosts` is zeroed at first, and `targets` is the caller's to free. */
ssize_t sley__pg_hosts_find(sley__pg_hosts *hosts, const sley__pg_client *client,
                            sley_pg_result *result);

/* One field of all targets as libpq's list, for the caller to free. NULL if there is no memory. */
char *sley__pg_hosts_join(const sley__pg_hosts *hosts, int field);

/* The index of the target that libpq is trying. */
size_t sley__pg_hosts_current(const sley__pg_hosts *hosts, const PGconn *conn);

void sley__pg_hosts_remove(sley__pg_hosts *hosts, size_t index);

#endif
