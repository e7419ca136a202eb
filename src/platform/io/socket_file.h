/* Binds Unix sockets of any type, and looks after the files that they leave. */
#ifndef SLEY_PLATFORM_IO_SOCKET_FILE_H
#define SLEY_PLATFORM_IO_SOCKET_FILE_H

#include <sys/socket.h>
#include <sys/types.h>

/* A file that a bind has made. There is none when it is zeroed. */
typedef struct sley__socket_file {
    char *path; /* Absolute, so that it outlasts a change of folder. */
    dev_t device;
    ino_t inode;
} sley__socket_file;

/* Replaces a socket file that no socket is bound to. A live one, or a file that is no socket, stays
 * and gives -EADDRINUSE; the latter is logged. Returns 0 or a negative errno. */
int sley__socket_file_bind(sley__socket_file *out, int fd, const struct sockaddr_storage *address,
                           socklen_t length);

/* Removes the file, unless another has taken its place, and zeroes `*file`. It comes before the
 * socket's close, after which a successor may replace the file at any moment. */
void sley__socket_file_remove(sley__socket_file *file);

#endif
