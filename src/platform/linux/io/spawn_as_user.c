/* Starts a child that has another user and group.
 *
 * The child is cloned with a plain system call, so no fork handler runs, and the C library still
 * believes in the parent's threads. So the child takes no lock, allocates nothing, and changes its
 * IDs with plain system calls too. It shares no memory, which its new user could otherwise reach.
 */
#include "platform/linux/io/descriptor.h"
#include "platform/linux/io/spawn.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Older headers do not know these. The number is the same on every architecture. */
enum { CLOSE_RANGE_CALL = 436, CLOSE_ON_EXEC = 1 << 2 };

/* What the parent prepares, because the child cannot. */
typedef struct prepared {
    const char *search_path;
    int last_fd;
    int report_fd; /* It takes a `failure`, or is closed by the exec. */
} prepared;

typedef struct failure {
    int error;
    int denied; /* It was the change of credentials. */
} failure;

/* The C library's call leaves out the signals that it keeps for itself. */
static void set_signal_mask(uint64_t mask, uint64_t *old)
{
    (void)syscall(SYS_rt_sigprocmask, (long)SIG_SETMASK, &mask, old, sizeof mask);
}

/* ---- In the child. A step that fails gives false, and leaves errno set. ---- */

static void reset_signals(void)
{
    const uint64_t default_action[4] = {0};
    for (long signo = 1; signo < NSIG; signo++)
        (void)syscall(SYS_rt_sigaction, signo, default_action, NULL, sizeof(uint64_t));
    set_signal_mask(0, NULL);
}

static bool leave_group(const sley_process_options *options)
{
    if (options->session)
        return setsid() >= 0;
    return !options->group || setpgid(0, 0) == 0;
}

static bool arrange_descriptors(const sley__spawn_plan *plan, int last_fd)
{
    for (int i = 0; i < plan->count; i++)
        if (plan->sources[i] != SLEY__INHERITED &&
            syscall(SYS_dup3, (long)plan->sources[i], (long)i, 0L) < 0)
            return false;
    if (plan->options->inherit_fds ||
        syscall(CLOSE_RANGE_CALL, (long)plan->count, (long)UINT_MAX, (long)CLOSE_ON_EXEC) == 0)
        return true;
    for (int fd = plan->count; fd <= last_fd; fd++)
        (void)fcntl(fd, F_SETFD, FD_CLOEXEC);
    return true;
}

/* The user comes last, because changing it gives up the right to change the rest. Ambient
 * capabilities would outlive a change between two users other than root. */
static bool take_credentials(const sley_child_user *as)
{
    long user = as->user, group = as->group;
    (void)prctl(PR_CAP_AMBIENT, (long)PR_CAP_AMBIENT_CLEAR_ALL, 0L, 0L, 0L);
    return syscall(SYS_setgroups, 0L, NULL) == 0 &&
           syscall(SYS_setresgid, group, group, group) == 0 &&
           syscall(SYS_setresuid, user, user, user) == 0;
}

/* Gives the errno. execvpe() is no use, because it hands a file that is no program to a shell. */
static int execute(const sley__spawn_plan *plan, const char *search_path)
{
    const char *program = plan->argv[0];
    if (!*program || strchr(program, '/')) {
        execve(program, plan->argv, plan->env);
        return errno;
    }
    int error = ENOENT;
    size_t name_size = strlen(program) + 1;
    for (const char *folder = search_path, *end; folder; folder = *end ? end + 1 : NULL) {
        char path[PATH_MAX];
        end = strchrnul(folder, ':');
        size_t length = (size_t)(end - folder);
        if (length + 1 + name_size > sizeof path)
            continue;
        memcpy(path, folder, length);
        if (length != 0) /* An empty entry is the working directory. */
            path[length++] = '/';
        memcpy(path + length, program, name_size);
        execve(path, plan->argv, plan->env);
        if (errno != EACCES && errno != ENOENT && errno != ENOTDIR)
            return errno;
        /* PATH is the parent's, and often has folders that the new user may not search. */
        if (errno == EACCES && access(path, F_OK) == 0)
            error = EACCES;
    }
    return error;
}

static failure become_program(const sley__spawn_plan *plan, const prepared *ready)
{
    const sley_process_options *options = plan->options;
    if (!leave_group(options) || !arrange_descriptors(plan, ready->last_fd))
        return (failure){errno, false};
    if (!take_credentials(options->credentials))
        return (failure){errno, true};
    if (options->folder && chdir(options->folder) < 0)
        return (failure){errno, false};
    reset_signals();
    return (failure){execute(plan, ready->search_path), false};
}

/* ---- In the parent ---- */

/* Gives the child's ID or a negative errno. Signals are blocked, so that none of the parent's
 * handlers runs in the child. */
static pid_t clone_child(const sley__spawn_plan *plan, const prepared *ready)
{
    uint64_t mask = 0;
    set_signal_mask(UINT64_MAX, &mask);
    pid_t pid = (pid_t)syscall(SYS_clone, (long)SIGCHLD, 0L, 0L, 0L, 0L);
    if (pid == 0) {
        failure failed = become_program(plan, ready);
        (void)syscall(SYS_write, (long)ready->report_fd, &failed, sizeof failed);
        (void)syscall(SYS_exit_group, 127L);
    }
    if (pid < 0)
        pid = -errno;
    set_signal_mask(mask, NULL);
    return pid;
}

/* Reaps a child that has failed. */
static failure await_exec(pid_t pid, int report_fd)
{
    failure failed = {0};
    while (read(report_fd, &failed, sizeof failed) < 0 && errno == EINTR)
        continue;
    while (failed.error && waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    return failed;
}

int sley__spawn_as_user(pid_t *pid, const sley__spawn_plan *plan, bool *denied)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return errno;
    (void)sley__fd_own(ends[0]);
    (void)sley__fd_own(ends[1]);
    const char *search_path = getenv("PATH");
    prepared ready = {.search_path = search_path ? search_path : "/bin:/usr/bin"};
    ready.last_fd = sley__spawn_last_fd();
    /* Above the numbers that the child replaces. */
    ready.report_fd = sley__fd_own(fcntl(ends[1], F_DUPFD_CLOEXEC, plan->count));
    sley__host_close(ends[1]);
    *pid = ready.report_fd < 0 ? ready.report_fd : clone_child(plan, &ready);
    if (ready.report_fd >= 0)
        sley__host_close(ready.report_fd);
    failure failed = *pid < 0 ? (failure){-*pid, false} : await_exec(*pid, ends[0]);
    sley__host_close(ends[0]);
    *denied = failed.denied;
    return failed.error;
}
