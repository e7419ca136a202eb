/* What the system knows of this process and its threads. */
#include "platform/host/self.h"
#include "platform/linux/host/read_text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int sley__process_id(void) { return (int)getpid(); }
const char *sley__process_name(void) { return program_invocation_short_name; }
const char *sley__trusted_variable(const char *name) { return secure_getenv(name); }

/* The kernel reads the memory, and gives EFAULT in place of a fault. A pipe works in the sandboxes
 * and emulators that lack process_vm_readv. The raw call keeps sanitizers from checking `from`. */
bool sley__read_memory(void *to, const void *from, size_t size)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return false;
    bool copied = syscall(SYS_write, ends[1], from, size) == (long)size &&
                  read(ends[0], to, size) == (ssize_t)size;
    close(ends[0]);
    close(ends[1]);
    return copied;
}

int sley__thread_id(void) { return (int)syscall(SYS_gettid); }

/* It does without stdio, which allocates: a loop counts the CPUs at its first quick wake-up, and
 * that may come long after it has warmed up. */
void sley__read_text(const char *path, char *text, size_t room)
{
    size_t used = 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        for (ssize_t size; (size = read(fd, text + used, room - 1 - used)) > 0;)
            used += (size_t)size;
        close(fd);
    }
    text[used] = '\0';
}

static void read_line(int id, const char *name, char *text, size_t room)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/%s", id, name);
    sley__read_text(path, text, room);
    text[strcspn(text, "\n")] = '\0';
}

const char *sley__thread_name(int id, char text[SLEY__THREAD_NAME_SIZE])
{
    read_line(id, "comm", text, SLEY__THREAD_NAME_SIZE);
    return text;
}

/* The kernel's own count, or 0. */
static long count_threads(int self)
{
    enum { FIELDS_AFTER_NAME = 18 };
    char line[512];
    read_line(self, "stat", line, sizeof line);
    const char *at = strrchr(line, ')');
    for (int i = 0; at && i < FIELDS_AFTER_NAME; i++)
        at = strchr(at + 1, ' ');
    return at ? strtol(at, NULL, 10) : 0;
}

/* A listing can miss a thread that starts meanwhile, so it is checked against the count. */
bool sley__thread_is_alone(int except)
{
    /* The first thread is listed until the process ends, so no other need read the list. */
    int self = sley__thread_id();
    DIR *threads = self == getpid() ? opendir("/proc/self/task") : NULL;
    if (!threads)
        return false;
    long harmless = 0;
    for (const struct dirent *entry; (entry = readdir(threads));) {
        char name[SLEY__THREAD_NAME_SIZE];
        int id = (int)strtol(entry->d_name, NULL, 10);
        harmless += id > 0 && (id == self || id == except ||
                               strncmp(sley__thread_name(id, name), "iou-wrk-", 8) == 0);
    }
    closedir(threads);
    return harmless > 0 && harmless == count_threads(self);
}
