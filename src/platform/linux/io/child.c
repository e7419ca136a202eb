/* Starts child processes with posix_spawn, and reads their status. */
#include "platform/io/child.h"

#include "platform/linux/io/descriptor.h"
#include "platform/linux/io/reaper.h"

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

/* ---- Spawning. These give what posix_spawn's calls do: 0 or a positive errno. ---- */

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

/* Has the child close each number, open or not. A descriptor that another thread opens meanwhile
 * gets the lowest free number, so some numbers past the highest are closed too. The C library
 * refuses numbers beyond the limit. */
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

/* Descriptors that are opened for one spawn: two at most for each standard stream. */
typedef struct temporaries {
    int fds[2 * SLEY__STANDARD_STREAMS];
    size_t count;
} temporaries;

static int redirect(posix_spawn_file_actions_t *actions, int number, sley_stdio to,
                    temporaries *opened)
{
    if (to.kind == SLEY_STDIO_INHERIT)
        return 0;
    if (to.kind == SLEY_STDIO_NULL)
        return posix_spawn_file_actions_addopen(actions, number, "/dev/null",
                                                number == STDIN_FILENO ? O_RDONLY : O_WRONLY, 0);
    if (to.kind == SLEY_STDIO_MERGE)
        return posix_spawn_file_actions_adddup2(actions, STDOUT_FILENO, number);
    int fd = sley__fd_blocking_for_child(to.fd);
    if (fd != to.fd)
        opened->fds[opened->count++] = fd;
    if (sley__fd_is_standard(fd)) { /* Another stream may be about to replace that number. */
        fd = sley__fd_duplicate(fd);
        if (fd < 0)
            return -fd;
        opened->fds[opened->count++] = fd;
    }
    return posix_spawn_file_actions_adddup2(actions, fd, number);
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
    temporaries opened = {0};
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return error;
    for (int i = 0; !error && i < SLEY__STANDARD_STREAMS; i++)
        error = redirect(&actions, i, streams[i], &opened);
    if (!error && options->folder)
        error = posix_spawn_file_actions_addchdir_np(&actions, options->folder);
    if (!error && !options->inherit_fds)
        error = close_the_rest(&actions);
    if (!error)
        error = spawn_with(pid, argv, options, &actions);
    posix_spawn_file_actions_destroy(&actions);
    for (size_t i = 0; i < opened.count; i++)
        sley__fd_close(opened.fds[i]);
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

/* posix_spawn gives one errno, whichever step failed. This finds the step, and logs it. */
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

static int start(sley__child *out, const char *const argv[], const sley_process_options *options)
{
    sley__reaper_resume();
    pid_t pid = 0;
    int error = spawn(&pid, argv, options);
    if (error && error != ETXTBSY)
        explain(error, argv[0], options->folder);
    if (!error)
        *out = (sley__child){.pid = pid,
                             .handle = sley__fd_own((int)syscall(SYS_pidfd_open, pid, 0)),
                             .group = options->group};
    return -error;
}

static int open_pipe(int number, int *ours, int *theirs)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    *ours = sley__fd_own(ends[number == STDIN_FILENO]);
    *theirs = sley__fd_own(ends[number != STDIN_FILENO]);
    sley__fd_stop_blocking(*ours);
    return 0;
}

/* ---- A child that has started ---- */

static int status_of(const sley__child *child, bool reap)
{
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOHANG | (reap ? 0 : WNOWAIT)) < 0)
        return -errno;
    if (info.si_pid == 0)
        return -EAGAIN;
    return info.si_status + (info.si_code == CLD_EXITED ? 0 : SLEY_SIGNALLED);
}

static int send_signal(const sley__child *child, int signo)
{
    if (status_of(child, false) == -ECHILD) /* The program has reaped it, so its ID is free. */
        return -ESRCH;
    return kill(child->group ? -child->pid : child->pid, signo) < 0 ? -errno : 0;
}

/* A child that is suspended acts on SIGTERM only once it is continued. */
static int stop(const sley__child *child, int force)
{
    int result = send_signal(child, force ? SIGKILL : SIGTERM);
    if (!force)
        (void)send_signal(child, SIGCONT);
    return result;
}

static void await_end(const sley__child *child)
{
    siginfo_t info;
    while (waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOWAIT) < 0 && errno == EINTR)
        continue;
}

const sley__children sley__host_children = {
    .open_pipe = open_pipe,
    .start = start,
    .status = status_of,
    .signal = send_signal,
    .stop = stop,
    .await_end = await_end,
    .abandon = sley__reaper_adopt,
};
