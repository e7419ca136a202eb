/* Plans a child's descriptors, and starts the child with posix_spawn. */
#include "platform/linux/io/spawn.h"

#include "platform/linux/io/descriptor.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- The descriptors that a child does not get ---- */

static long highest_descriptor(long limit)
{
    long highest = 0;
    DIR *list = opendir("/proc/self/fd");
    if (!list) {
        for (highest = limit - 1; highest > 0 && fcntl((int)highest, F_GETFD) < 0;)
            highest--;
        return highest;
    }
    for (const struct dirent *entry; (entry = readdir(list));) {
        long fd = strtol(entry->d_name, NULL, 10);
        highest = fd > highest ? fd : highest;
    }
    closedir(list);
    return highest;
}

/* A descriptor that another thread opens meanwhile gets the lowest free number, so some numbers
 * past the highest are closed too. The C library refuses numbers beyond the limit. */
int sley__spawn_last_fd(void)
{
    enum { SPARE = 64 };
    long limit = sysconf(_SC_OPEN_MAX), last = highest_descriptor(limit) + SPARE;
    return (int)(last < limit ? last : limit - 1);
}

static int close_from(posix_spawn_file_actions_t *actions, int first)
{
#if defined(__GLIBC__) && (__GLIBC__ > 2 || __GLIBC_MINOR__ >= 34)
    return posix_spawn_file_actions_addclosefrom_np(actions, first);
#else
    int error = 0;
    for (int fd = first, last = sley__spawn_last_fd(); !error && fd <= last; fd++)
        error = posix_spawn_file_actions_addclose(actions, fd);
    return error;
#endif
}

/* ---- The plan ---- */

/* Descriptors that are opened for one spawn: two at most for each of the child's. */
typedef struct temporaries {
    int fds[2 * SLEY__CHILD_FDS];
    size_t count;
} temporaries;

static int note(temporaries *opened, int fd)
{
    if (fd >= 0)
        opened->fds[opened->count++] = fd;
    return fd;
}

static sley_stdio wanted_at(const sley_process_options *options, int number)
{
    const sley_stdio streams[] = {options->input, options->output, options->errors};
    if (number < SLEY__STANDARD_STREAMS)
        return streams[number];
    return (sley_stdio){SLEY_STDIO_FD, .fd = options->fds[number - SLEY__STANDARD_STREAMS]};
}

static int choose_source(sley__spawn_plan *plan, int number, temporaries *opened)
{
    sley_stdio wanted = wanted_at(plan->options, number);
    if (wanted.kind == SLEY_STDIO_INHERIT || wanted.kind == SLEY_STDIO_MERGE) {
        plan->sources[number] = wanted.kind == SLEY_STDIO_MERGE ? STDOUT_FILENO : SLEY__INHERITED;
        return 0;
    }
    int fd;
    if (wanted.kind == SLEY_STDIO_NULL) {
        int mode = number == STDIN_FILENO ? O_RDONLY : O_WRONLY;
        fd = note(opened, sley__fd_own(open("/dev/null", mode | O_CLOEXEC)));
    } else {
        fd = sley__fd_blocking_for_child(wanted.fd);
        if (fd != wanted.fd)
            note(opened, fd);
    }
    if (fd >= 0 && fd < plan->count) /* Another source may be about to replace that number. */
        fd = note(opened, sley__fd_own(fcntl(fd, F_DUPFD_CLOEXEC, plan->count)));
    plan->sources[number] = fd;
    return fd < 0 ? -fd : 0;
}

static int choose_sources(sley__spawn_plan *plan, temporaries *opened)
{
    /* First, because a temporary could take the number of a given descriptor that is not open. */
    for (int i = 0; i < plan->count; i++) {
        sley_stdio wanted = wanted_at(plan->options, i);
        if (wanted.kind == SLEY_STDIO_FD && fcntl(wanted.fd, F_GETFD) < 0)
            return errno;
    }
    int error = 0;
    for (int i = 0; !error && i < plan->count; i++)
        error = choose_source(plan, i, opened);
    return error;
}

/* ---- Carrying it out ---- */

static int spawn_with(pid_t *pid, const sley__spawn_plan *plan,
                      const posix_spawn_file_actions_t *actions)
{
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    memset(&all, 0xff, sizeof all); /* sigfillset omits glibc's own, which would stay ignored. */
    int error = posix_spawnattr_init(&attributes);
    if (error)
        return error;
    int flags = POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF;
    if (plan->options->session)
        flags |= POSIX_SPAWN_SETSID;
    else if (plan->options->group)
        flags |= POSIX_SPAWN_SETPGROUP;
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, (short)flags);
    error = posix_spawnp(pid, plan->argv[0], actions, &attributes, plan->argv, plan->env);
    posix_spawnattr_destroy(&attributes);
    return error;
}

static int spawn_as_self(pid_t *pid, const sley__spawn_plan *plan)
{
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return error;
    for (int i = 0; !error && i < plan->count; i++)
        if (plan->sources[i] != SLEY__INHERITED)
            error = posix_spawn_file_actions_adddup2(&actions, plan->sources[i], i);
    if (!error && plan->options->folder)
        error = posix_spawn_file_actions_addchdir_np(&actions, plan->options->folder);
    if (!error && !plan->options->inherit_fds)
        error = close_from(&actions, plan->count);
    if (!error)
        error = spawn_with(pid, plan, &actions);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

int sley__spawn(pid_t *pid, const char *const argv[], const sley_process_options *options,
                bool *denied)
{
    sley__spawn_plan plan = {.argv = (char *const *)argv,
                             .env = options->env ? (char *const *)options->env : environ,
                             .options = options,
                             .count = SLEY__STANDARD_STREAMS + (int)options->fd_count};
    temporaries opened = {0};
    int error = choose_sources(&plan, &opened);
    if (!error)
        error = options->credentials ? sley__spawn_as_user(pid, &plan, denied)
                                     : spawn_as_self(pid, &plan);
    for (size_t i = 0; i < opened.count; i++)
        sley__host_close(opened.fds[i]);
    return error;
}
