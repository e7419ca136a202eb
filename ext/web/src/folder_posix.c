/* Opens a file below a folder with openat(), and sends it as a stream, so by sendfile where it can.
 */
#include "folder.h"

#include "file_name.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_PART_BYTES = 255 };

struct search {
    const char *folder, *name;
    struct stat facts;
};

/* O_NONBLOCK keeps a FIFO from holding the thread up. */
static int open_part(int at, const char *part, size_t size)
{
    char text[MOST_PART_BYTES + 1];
    if (size > MOST_PART_BYTES)
        return -ENOENT;
    memcpy(text, part, size);
    text[size] = '\0';
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    int fd = openat(at, text, part[size] == '/' ? flags | O_DIRECTORY : flags);
    return fd < 0 ? -errno : fd;
}

/* Goes down one part at a time, so that a link that is made meanwhile cannot lead out either. */
static ssize_t open_below(void *arg)
{
    struct search *search = arg;
    int fd = open(search->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    for (const char *part = search->name; *part; part += *part == '/') {
        size_t size = strcspn(part, "/");
        int next = open_part(fd, part, size);
        close(fd);
        if ((fd = next) < 0)
            return fd;
        part += size;
    }
    int error = fstat(fd, &search->facts) < 0    ? errno
                : S_ISREG(search->facts.st_mode) ? 0
                : S_ISDIR(search->facts.st_mode) ? EISDIR
                                                 : ENOENT;
    if (error)
        close(fd);
    return error ? -error : fd;
}

/* sley_ns ends in the year 2262, and a file's time need not. */
static sley_ns nanoseconds_of(struct timespec time)
{
    if (time.tv_sec < 0)
        return 0;
    return time.tv_sec < SLEY_FOREVER / SLEY_S(1) ? SLEY_S(time.tv_sec) + time.tv_nsec
                                                  : SLEY_FOREVER;
}

int sley__web_file_open(sley__web_file *file, sley_web_request *req, const char *folder,
                        const char *name)
{
    (void)req;
    if (!sley__web_may_serve(name, false))
        return -ENOENT;
    struct search search = {.folder = folder, .name = name};
    int fd = (int)sley_await(sley_blocking(open_below, &search));
    if (fd < 0) /* These are a file in a folder's place, a link, a socket and too long a name. */
        return fd == -ENOTDIR || fd == -ELOOP || fd == -ENXIO || fd == -ENAMETOOLONG ? -ENOENT : fd;
    sley_stream *stream;
    int status = sley_stream_from_fd(&stream, fd);
    if (status < 0)
        close(fd);
    *file = (sley__web_file){stream, (uint64_t)search.facts.st_size,
                             nanoseconds_of(search.facts.st_mtim)};
    return status;
}

int64_t sley__web_file_send(sley__web_file *file, sley_web_request *req, sley__web_range range)
{
    if (range.offset > 0 &&
        lseek(sley_stream_fd(file->contents), (off_t)range.offset, SEEK_SET) < 0)
        return -errno;
    return sley_await(sley_web_copy(req, file->contents, range.size));
}

void sley__web_file_close(sley__web_file *file) { sley_stream_close(file->contents); }
