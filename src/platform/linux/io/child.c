/* Starts child processes with posix_spawn, and reads their status. */
#include "platform/io/child.h"

#include "platform/io/descriptor.h"
#include "platform/sim/sim.h"

#include <sley/library.h>

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* These give what posix_spawn's calls do: 0 or a positive errno. */

#if defined(__GLIBC__) && (__GLIBC__ > 2 || __GLIBC_MINOR__ >= 34)
static int close_the_rest(posix_spawn_file_actions_t *actions)
{
    return posix_spawn_file_actions_addclosefrom_np(actions, SLEY__STANDARD_STREAMS);
}
#else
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

/* Closes each number, open or not. What another thread opens meanwhile gets the lowest that is
 * free, so the spare ones cover that. The C library refuses numbers beyond the limit. */
static int close_the_rest(posix_spawn_file_actions_t *actions)
{
    enum { SPARE = 64 };
    long limit = sysconf(_SC_OPEN_MAX), last = highest_descriptor(limit) + SPARE;
    int error = 0;
    for (int fd = SLEY__STANDARD_STREAMS; !error && fd <= last && fd < limit; fd++)
        error = posix_spawn_file_actions_addclose(actions, fd);
    return error;
}
#endif

/* A standard descriptor is copied first, since another stream may be about to replace it. */
static int redirect(posix_spawn_file_actions_t *actions, int number, sley_stdio to, int *copy)
{
    if (to.kind == SLEY_STDIO_INHERIT)
        return 0;
    if (to.kind == SLEY_STDIO_NULL)
        return posix_spawn_file_actions_addopen(actions, number, "/dev/null",
                                                number == STDIN_FILENO ? O_RDONLY : O_WRONLY, 0);
    if (to.kind == SLEY_STDIO_MERGE)
        return posix_spawn_file_actions_adddup2(actions, STDOUT_FILENO, number);
    if (to.fd < SLEY__STANDARD_STREAMS) {
        to.fd = *copy = sley__fd_own(fcntl(to.fd, F_DUPFD_CLOEXEC, SLEY__STANDARD_STREAMS));
        if (to.fd < 0)
            return -to.fd;
    }
    return posix_spawn_file_actions_adddup2(actions, to.fd, number);
}

static int spawn_with(pid_t *pid, const char *const argv[], const sley_process_options *options,
                      const posix_spawn_file_actions_t *actions)
{
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    memset(&all, 0xff, sizeof all); /* sigfillset omits glibc's own, which would stay ignored. */
    int error = posix_spawnattr_init(&attributes);
    if (error)
        return error;
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, (short)(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                                  (options->group ? POSIX_SPAWN_SETPGROUP : 0)));
    error = posix_spawnp(pid, argv[0], actions, &attributes, (char *const *)argv,
                         options->env ? (char *const *)options->env : environ);
    posix_spawnattr_destroy(&attributes);
    return error;
}

static int spawn(pid_t *pid, const char *const argv[], const sley_process_options *options)
{
    const sley_stdio streams[] = {options->input, options->output, options->errors};
    int copies[] = {-1, -1, -1};
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return error;
    for (int i = 0; !error && i < SLEY__STANDARD_STREAMS; i++)
        error = redirect(&actions, i, streams[i], &copies[i]);
    if (!error && options->folder)
        error = posix_spawn_file_actions_addchdir_np(&actions, options->folder);
    if (!error && !options->inherit_fds)
        error = close_the_rest(&actions);
    if (!error)
        error = spawn_with(pid, argv, options, &actions);
    posix_spawn_file_actions_destroy(&actions);
    for (int i = 0; i < SLEY__STANDARD_STREAMS; i++)
        if (copies[i] >= 0)
            sley__fd_close(copies[i]);
    return error;
}

/* `program` is relative to the directory `folder`. */
static const char *cause_of(int error, int folder, const char *program)
{
    bool is_path = strchr(program, '/');
    if (error == EBADF)
        return "a descriptor that was given for a standard stream is not open";
    if (error == ENOEXEC)
        return "it is no program for this machine, and does not begin with #!";
    if (error == ENOENT && is_path && faccessat(folder, program, F_OK, 0) == 0)
        return "its interpreter is missing: check its #! line, also for a carriage return";
    if (error == ENOENT && strchr(program, ' '))
        return "there is no such program: give each argument as a string of its own";
    if (error == ENOENT)
        return is_path ? "there is no such program" : "there is no such program in PATH";
    return sley_strerror(-error);
}

/* One errno stands for every step of the child, so this finds the step again. */
static void explain(int error, const char *program, const char *folder)
{
    int fd = folder ? open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC) : AT_FDCWD;
    if (folder && (fd < 0 || faccessat(fd, ".", X_OK, AT_EACCESS) < 0) && errno == error)
        sley_log("cannot run \"%s\" in the folder \"%s\": %s", program, folder,
                 sley_strerror(-error));
    else
        sley_log("cannot run \"%s\": %s", program, cause_of(error, fd, program));
    if (fd >= 0)
        close(fd);
}

pid_t sley__child_start(const char *const argv[], const sley_process_options *options)
{
    if (sley__simulated())
        return sley__sim_refuse("a child process");
    pid_t pid = 0;
    int error = spawn(&pid, argv, options);
    if (error)
        explain(error, argv[0], options->folder);
    return error ? -error : pid;
}

int sley__child_descriptor(pid_t pid) { return sley__fd_own((int)syscall(SYS_pidfd_open, pid, 0)); }

int sley__child_status(pid_t pid, bool reap)
{
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | (reap ? 0 : WNOWAIT)) < 0)
        return -errno;
    if (info.si_pid == 0)
        return -EAGAIN;
    return info.si_status + (info.si_code == CLD_EXITED ? 0 : SLEY_SIGNALLED);
}

void sley__child_await_end(pid_t pid)
{
    while (waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WEXITED | WNOWAIT) < 0 && errno == EINTR)
        continue;
}

int sley__child_pipe(int number, int *ours, int *theirs)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    *ours = sley__fd_own(ends[number == STDIN_FILENO]);
    *theirs = sley__fd_own(ends[number != STDIN_FILENO]);
    (void)fcntl(*ours, F_SETFL, O_NONBLOCK);
    return 0;
}
