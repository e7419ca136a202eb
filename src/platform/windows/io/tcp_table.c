/* Finds the connections whose end has been acknowledged, in the system's table of all connections.
 *
 * Reading the table takes time in proportion to its size. So one reading serves every socket, and
 * is kept for several times as long as it took. */
#undef NOUSER /* iphlpapi.h needs the types that this leaves out. */

#include "platform/windows/io/tcp_table.h"

#include "platform/io/clock.h"
#include "platform/windows/io/socket.h"
#include "platform/windows/io/table.h"

#include <iphlpapi.h>
#include <stdlib.h>

enum { KEPT_FOR_READINGS = 4, USUAL_TABLE_SIZE = 64 * 1024, USUAL_ROWS = 256 };

/* An address of IPv4 is mapped to IPv6, as a socket for both families gives it. */
typedef struct endpoint {
    uint8_t ip[16];
    uint16_t port;
} endpoint;

typedef struct connection {
    endpoint local, peer;
} connection;

typedef struct ended {
    connection key;
    bool is_replaced; /* By a later connection with the same addresses. */
} ended;

/* Closes are what frees memory when it has run out, so a table of the usual size needs none. */
static DWORD usual_table[USUAL_TABLE_SIZE / sizeof(DWORD)];
static ended usual_rows[USUAL_ROWS];

/* The lock also guards the two arrays above. */
static struct {
    SRWLOCK lock;
    sley_ns expires;
    ended *rows; /* Sorted. */
    size_t count, capacity;
} kept = {.rows = usual_rows, .capacity = USUAL_ROWS};

static endpoint endpoint_of(const void *ip, size_t size, DWORD port)
{
    endpoint e = {.ip = {[10] = 0xff, 0xff}, .port = (uint16_t)port};
    memcpy(e.ip + sizeof e.ip - size, ip, size);
    return e;
}

static int compare(const void *a, const void *b) { return memcmp(a, b, sizeof(connection)); }

/* ---- Reading ---- */

static void free_unless(void *memory, const void *usual)
{
    if (memory != usual)
        free(memory);
}

/* NULL if it cannot be read. The table may grow between two calls. */
static void *read_table(int family)
{
    ULONG size = sizeof usual_table;
    for (void *table = usual_table; table; table = malloc(size += size / 4)) {
        sley__tls.counters.calls++;
        ULONG error = family == AF_INET ? GetTcpTable(table, &size, FALSE)
                                        : GetTcp6Table(table, &size, FALSE);
        if (error == NO_ERROR)
            return table;
        free_unless(table, usual_table);
        if (error != ERROR_INSUFFICIENT_BUFFER)
            break;
    }
    return NULL;
}

/* A connection for which there is no memory is left for a later reading. */
static void keep(endpoint local, endpoint peer)
{
    if (kept.count == kept.capacity) {
        ended *rows = malloc(2 * kept.capacity * sizeof *rows);
        if (!rows)
            return;
        memcpy(rows, kept.rows, kept.count * sizeof *rows);
        free_unless(kept.rows, usual_rows);
        kept.rows = rows;
        kept.capacity *= 2;
    }
    kept.rows[kept.count++] = (ended){.key = {local, peer}};
}

static bool is_acknowledged(DWORD state)
{
    return state == MIB_TCP_STATE_FIN_WAIT2 || state == MIB_TCP_STATE_TIME_WAIT ||
           state == MIB_TCP_STATE_CLOSED;
}

static void read_ipv4(void)
{
    MIB_TCPTABLE *table = read_table(AF_INET);
    for (size_t i = 0; table && i < table->dwNumEntries; i++) {
        const MIB_TCPROW *row = table->table + i;
        if (is_acknowledged(row->dwState))
            keep(endpoint_of(&row->dwLocalAddr, sizeof(IN_ADDR), row->dwLocalPort),
                 endpoint_of(&row->dwRemoteAddr, sizeof(IN_ADDR), row->dwRemotePort));
    }
    free_unless(table, usual_table);
}

static void read_ipv6(void)
{
    MIB_TCP6TABLE *table = read_table(AF_INET6);
    for (size_t i = 0; table && i < table->dwNumEntries; i++) {
        const MIB_TCP6ROW *row = table->table + i;
        if (is_acknowledged(row->State))
            keep(endpoint_of(&row->LocalAddr, sizeof(IN6_ADDR), row->dwLocalPort),
                 endpoint_of(&row->RemoteAddr, sizeof(IN6_ADDR), row->dwRemotePort));
    }
    free_unless(table, usual_table);
}

static void read_if_expired(void)
{
    sley_ns start = sley__clock_real();
    if (start < kept.expires)
        return;
    free_unless(kept.rows, usual_rows);
    kept.rows = usual_rows;
    kept.capacity = USUAL_ROWS;
    kept.count = 0;
    read_ipv4();
    read_ipv6();
    qsort(kept.rows, kept.count, sizeof *kept.rows, compare);
    sley_ns end = sley__clock_real();
    kept.expires = end + (end - start) * KEPT_FOR_READINGS;
}

/* ---- Asking ---- */

static endpoint endpoint_at(const sley_addr *addr)
{
    const sley__ip_addr *ip = (const sley__ip_addr *)&addr->storage;
    if (ip->any.sa_family == AF_INET)
        return endpoint_of(&ip->ipv4.sin_addr, sizeof ip->ipv4.sin_addr, ip->ipv4.sin_port);
    return endpoint_of(&ip->ipv6.sin6_addr, sizeof ip->ipv6.sin6_addr, ip->ipv6.sin6_port);
}

/* Under the lock. NULL if the socket's connection is not among those that are kept. */
static ended *find(int fd)
{
    sley_addr local, peer;
    if (kept.count == 0 || sley__windows_sockets.local_addr(fd, &local) < 0 ||
        sley__windows_sockets.peer_addr(fd, &peer) < 0)
        return NULL;
    connection key = {endpoint_at(&local), endpoint_at(&peer)};
    return bsearch(&key, kept.rows, kept.count, sizeof *kept.rows, compare);
}

bool sley__tcp_table_shows_end_acknowledged(int fd)
{
    AcquireSRWLockExclusive(&kept.lock);
    read_if_expired();
    const ended *row = find(fd);
    bool found = row && !row->is_replaced;
    ReleaseSRWLockExclusive(&kept.lock);
    return found;
}

void sley__tcp_table_forget(int fd)
{
    AcquireSRWLockExclusive(&kept.lock);
    ended *row = find(fd);
    if (row)
        row->is_replaced = true;
    ReleaseSRWLockExclusive(&kept.lock);
}
