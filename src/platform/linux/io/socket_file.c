/* Binds Unix sockets of any type, and looks after the files that they leave. */
#include "platform/linux/io/socket.h"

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

static path path_of(const sley_addr *addr)
{
    path p = {0};
    if (addr->length > PATH_AT && addr->length <= sizeof(struct sockaddr_un))
        memcpy(p.text, (const char *)&addr->storage + PATH_AT, addr->length - PATH_AT);
    return p;
}

/* When two servers restart at once, this keeps one from removing the other's new file. A server
 * holds the lock for microseconds, so a process that holds it for long has another purpose, and is
 * not waited for. Gives a descriptor to close, or a negative errno. */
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

/* Returns 0 if the path is free afterwards. The probe is a datagram socket: its connect disturbs no
 * live socket, and detects one of any type, even one that does not listen yet. */
static int remove_if_stale(const path *p, const sley_addr *addr)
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
    int answer = sley__socket_connect(probe, addr);
    sley__fd_close(probe);
    if (answer == -ENOMEM || answer == -ENOBUFS)
        return answer;
    if (answer != -ECONNREFUSED)
        return answer == -ENOENT ? 0 : -EADDRINUSE;
    return unlink(p->text) == 0 || errno == ENOENT ? 0 : -errno;
}

int sley__linux_bind_unix(sley__socket_file *made, int fd, const sley_addr *addr)
{
    *made = (sley__socket_file){0};
    path p = path_of(addr);
    int status = sley__socket_bind(fd, addr, SLEY__BIND_PLAINLY, false);
    if (p.text[0] == '\0')
        return status;
    if (status == -EADDRINUSE) {
        int lock = lock_folder(p);
        status = remove_if_stale(&p, addr);
        if (status == 0)
            status = sley__socket_bind(fd, addr, SLEY__BIND_PLAINLY, false);
        if (lock >= 0)
            sley__fd_close(lock);
    }
    struct stat file;
    if (status < 0 || lstat(p.text, &file) < 0)
        return status;
    *made = (sley__socket_file){realpath(p.text, NULL), file.st_dev, file.st_ino};
    if (made->path || errno != ENOMEM)
        return 0;
    (void)unlink(p.text); /* Without its absolute path, closing could not remove the file. */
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
