/* Closes a library's sockets in a forked child, as sley does with its own. Otherwise the child
 * would keep the parent's connections open. Each library is built alone, so it is all inline, and
 * one file of each includes it.
 *
 * A socket is remembered by its inode, and is never forgotten: libcurl 7.88 closes some sockets
 * without notice, and a descriptor that has since been reused has another inode. */
#ifndef SLEY_EXT_FORK_H
#define SLEY_EXT_FORK_H

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static struct {
    pthread_mutex_t lock; /* A fork takes it, so that no socket is open but not yet remembered. */
    ino_t *inodes;        /* By descriptor; 0 where there never was a socket. */
    size_t count;
} sley__sockets = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* 0 unless `fd` is a socket. */
static inline ino_t sley__socket_inode(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

static inline void sley__sockets_lock(void) { pthread_mutex_lock(&sley__sockets.lock); }
static inline void sley__sockets_unlock(void) { pthread_mutex_unlock(&sley__sockets.lock); }

static inline void sley__sockets_close_in_child(void)
{
    for (int fd = 0; (size_t)fd < sley__sockets.count; fd++)
        if (sley__sockets.inodes[fd] && sley__sockets.inodes[fd] == sley__socket_inode(fd))
            (void)close(fd);
    sley__sockets_unlock();
}

__attribute__((constructor)) static void sley__sockets_prepare_for_forks(void)
{
    (void)pthread_atfork(sley__sockets_lock, sley__sockets_unlock, sley__sockets_close_in_child);
}

static inline bool sley__sockets_remember(int fd)
{
    size_t had = sley__sockets.count, count = 2 * (size_t)fd + 1;
    if ((size_t)fd >= had) {
        ino_t *inodes = reallocarray(sley__sockets.inodes, count, sizeof *inodes);
        if (!inodes)
            return false;
        memset(inodes + had, 0, (count - had) * sizeof *inodes);
        sley__sockets.inodes = inodes;
        sley__sockets.count = count;
    }
    sley__sockets.inodes[fd] = sley__socket_inode(fd);
    return true;
}

/* As socket(), errno included, for a socket that neither exec nor fork passes on. */
static inline int sley__open_private_socket(int family, int type, int protocol)
{
    sley__sockets_lock();
    int fd = socket(family, type | SOCK_CLOEXEC, protocol);
    int error = errno;
    if (fd >= 0 && !sley__sockets_remember(fd)) {
        (void)close(fd);
        fd = -1;
        error = ENOMEM;
    }
    sley__sockets_unlock();
    errno = error;
    return fd;
}

#endif
