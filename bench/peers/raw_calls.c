/* A floor for files and processes: the bare calls, which block. */
#include "system.h"

#include <fcntl.h>
#include <sys/wait.h>

static void read_pieces(const char *path, long count, long size)
{
    int fd = open(path, O_RDONLY);
    for (long i = 0; i < count; i++) {
        long offset = offset_of_read(i, size);
        check_read(pread(fd, read_buffer(), (size_t)size, offset), size, offset);
    }
}

static pid_t spawn(void)
{
    static char *const argv[] = {SPAWNED_PROGRAM, NULL};
    pid_t pid = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork): the cheapest way. */
    if (pid == 0) {
        execve(argv[0], argv, environ);
        _exit(1);
    }
    return pid;
}

static void spawn_children(long count)
{
    for (long i = 0; i < count; i++) {
        int status;
        CHECK(waitpid(spawn(), &status, 0) > 0 && status == 0);
    }
}

SYSTEM_CASES_FROM(read_pieces, spawn_children)

int main(int argc, char **argv)
{
    static const bench_case cases[] = {SYSTEM_CASES, {0}};
    return bench_main(argc, argv, cases);
}
