/* Starts child processes, explains why one did not start, and reads their status. */
#include "platform/io/child.h"

#include "platform/linux/io/descriptor.h"
#include "platform/linux/io/reaper.h"
#include "platform/linux/io/spawn.h"

#include <sley/library.h>

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* ---- Starting ---- */

/* `program` is relative to the directory `folder`. */
static const char *cause_of(int error, int folder, const char *program)
{
    bool is_path = strchr(program, '/');
    if (error == EBADF)
        return "a descriptor that it was given is not open";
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
    bool denied = false;
    int error = sley__spawn(&pid, argv, options, &denied);
    if (denied)
        sley_log("cannot run \"%s\" as user %u and group %u: %s", argv[0],
                 options->credentials->user, options->credentials->group, sley_strerror(-error));
    else if (error && error != ETXTBSY)
        explain(error, argv[0], options->folder);
    if (!error)
        *out = (sley__child){.pid = pid,
                             .handle = sley__fd_own((int)syscall(SYS_pidfd_open, pid, 0)),
                             .group = options->group || options->session};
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
