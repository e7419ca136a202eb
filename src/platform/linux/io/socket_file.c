/* Binds Unix sockets of any type, and looks after the files that they leave. */
#include "platform/io/socket_file.h"

#include "platform/io/socket.h"
#include "platform/sim/sim.h"

#include <sley/library.h>

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum { PATH_AT = offsetof(struct sockaddr_un, sun_path), LOCK_ATTEMPTS = 50 };

typedef struct path {
    char text[sizeof(struct sockaddr_un) - PATH_AT + 1]; /* Empty if there is no file. */
} path;

static path path_of(const struct sockaddr_storage *address, socklen_t length)
{
    path p = {0};
    if (length > PATH_AT && length <= sizeof(struct sockaddr_un))
        memcpy(p.text, (const char *)address + PATH_AT, length - PATH_AT);
    return p;
}

/* Keeps one of two restarts from removing the other's new file. The lock is held for microseconds,
 * so whoever holds it for long has another purpose. Gives a descriptor to close, or a failure. */
static int lock_folder(path p)
{
    int fd = sley__fd_own(open(dirname(p.text), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    for (int i = 0; fd >= 0 && i < LOCK_ATTEMPTS; i++) {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            break;
        (void)nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    }
    return fd;
}

/* A datagram socket's connect disturbs no live socket, and tells of one whatever its type, also
 * before it listens. Returns 0 if the path is free. */
static int remove_if_stale(const path *p, const struct sockaddr_storage *address, socklen_t length)
{
    struct stat status;
    if (lstat(p->text, &status) < 0)
        return errno == ENOENT ? 0 : -errno;
    if (!S_ISSOCK(status.st_mode)) {
        sley_log("cannot bind unix:%s: a file that is no socket is in the way", p->text);
        return -EADDRINUSE;
    }
    int probe = sley__socket_open(AF_UNIX, SOCK_DGRAM);
    if (probe < 0)
        return probe;
    int answer = sley__socket_connect(probe, address, length);
    sley__fd_close(probe);
    if (answer == -ENOMEM || answer == -ENOBUFS)
        return answer;
    if (answer != -ECONNREFUSED)
        return answer == -ENOENT ? 0 : -EADDRINUSE;
    return unlink(p->text) == 0 || errno == ENOENT ? 0 : -errno;
}

int sley__socket_file_bind(sley__socket_file *out, int fd, const struct sockaddr_storage *address,
                           socklen_t length)
{
    *out = (sley__socket_file){0};
    path p = path_of(address, length);
    int status = sley__socket_bind(fd, address, length, false);
    if (p.text[0] == '\0' || sley__simulated())
        return status;
    if (status == -EADDRINUSE) {
        int lock = lock_folder(p);
        status = remove_if_stale(&p, address, length);
        if (status == 0)
            status = sley__socket_bind(fd, address, length, false);
        if (lock >= 0)
            sley__fd_close(lock);
    }
    struct stat made;
    if (status < 0 || lstat(p.text, &made) < 0)
        return status;
    *out = (sley__socket_file){realpath(p.text, NULL), made.st_dev, made.st_ino};
    if (out->path || errno != ENOMEM)
        return 0;
    (void)unlink(p.text); /* Closing could not find it. */
    return -ENOMEM;
}

void sley__socket_file_remove(sley__socket_file *file)
{
    struct stat now;
    if (file->path && lstat(file->path, &now) == 0 && now.st_dev == file->device &&
        now.st_ino == file->inode)
        (void)unlink(file->path);
    free(file->path);
    *file = (sley__socket_file){0};
}
