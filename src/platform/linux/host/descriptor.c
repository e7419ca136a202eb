/* Records which descriptors are sley's own, so that a forked child can close them. */
#include "platform/linux/host/descriptor.h"

#include "platform/host/fork.h"
#include "platform/host/thread_state.h"

#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { CHUNK = 1 << 18 };

/* A byte of flags for each number. It is set after the open and cleared before the close, so a fork
 * in between leaves the child a close-on-exec descriptor, and never closes someone else's. Accesses
 * are relaxed, because the kernel orders the uses of one number. */
static _Atomic(atomic_uchar *) chunks[INT_MAX / CHUNK + 1];
static atomic_int highest = -1;

unsigned sley__generation;

/* NULL if no descriptor in that range has been owned. */
static atomic_uchar *flags_of(int fd)
{
    atomic_uchar *chunk = fd < 0 ? NULL : chunks[fd / CHUNK];
    return chunk ? &chunk[fd % CHUNK] : NULL;
}

static void replace_flags(int fd, unsigned char value)
{
    atomic_uchar *flags = flags_of(fd);
    if (flags)
        atomic_store_explicit(flags, value, memory_order_relaxed);
}

bool sley__fd_has_flag(int fd, unsigned flag)
{
    const atomic_uchar *flags = flags_of(fd);
    return flags && atomic_load_explicit(flags, memory_order_relaxed) & flag;
}

void sley__fd_set_flag(int fd, unsigned flag, bool on)
{
    atomic_uchar *flags = flags_of(fd);
    if (flags && on)
        atomic_fetch_or_explicit(flags, (unsigned char)flag, memory_order_relaxed);
    else if (flags)
        atomic_fetch_and_explicit(flags, (unsigned char)~flag, memory_order_relaxed);
}

void sley__fd_for_each(unsigned flag, void (*fn)(int fd))
{
    for (int fd = highest; fd >= 0; fd--)
        if (sley__fd_has_flag(fd, flag))
            fn(fd);
}

/* With no memory for a chunk, the descriptor is merely close-on-exec. */
static void make_room(int fd)
{
    if (!chunks[fd / CHUNK]) {
        atomic_uchar *none = NULL, *chunk = calloc(CHUNK, sizeof *chunk);
        if (!atomic_compare_exchange_strong(&chunks[fd / CHUNK], &none, chunk))
            free(chunk);
    }
    for (int seen = highest; seen < fd && !atomic_compare_exchange_weak(&highest, &seen, fd);) {
    }
}

int sley__fd_own(int fd)
{
    sley__tls.counters.calls++;
    if (fd < 0)
        return -errno;
    make_room(fd);
    replace_flags(fd, SLEY__FD_OWNED);
    return fd;
}

void sley__fd_disown(int fd) { replace_flags(fd, 0); }

/* Linux frees the descriptor whatever close reports, so there is nothing to retry. */
void sley__host_close(int fd)
{
    sley__fd_disown(fd);
    sley__tls.counters.calls++;
    (void)close(fd);
}

static void close_all(void)
{
    sley__fd_for_each(SLEY__FD_OWNED, sley__host_close);
    sley__generation++;
}

SLEY__AT_FORK(NULL, NULL, close_all)
