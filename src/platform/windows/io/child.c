/* Reads the status of child processes, and ends them. A group is a job object. */
#include "platform/io/child.h"

#include "platform/windows/io/descriptor.h"
#include "platform/windows/io/pipe.h"
#include "platform/windows/io/spawn.h"

#include <signal.h>
#include <stdlib.h>

/* A child that is ended for a signal gets this plus the signal as its exit code. It lies in the
 * range of failures that Windows leaves to programs. */
#define ENDED_BY_SIGNAL 0xE05E1000UL

static bool has_ended(const sley__child *child)
{
    return WaitForSingleObject(sley__handle_of(child->handle), 0) == WAIT_OBJECT_0;
}

static void close_job(const sley__child *child)
{
    if (child->group)
        sley__close_handle(child->job);
}

/* An exit code has 32 bits, of which a status has room for 8. Cutting it could give 0. */
static int status_of(const sley__child *child, bool reap)
{
    DWORD code;
    if (!has_ended(child))
        return -EAGAIN;
    if (!GetExitCodeProcess(sley__handle_of(child->handle), &code))
        code = MAXDWORD;
    if (reap)
        close_job(child);
    if (code == ENDED_BY_SIGNAL + SIGTERM || code == ENDED_BY_SIGNAL + SIGKILL)
        return SLEY_SIGNALLED + (int)(code - ENDED_BY_SIGNAL);
    return code < SLEY_SIGNALLED ? (int)code : SLEY_SIGNALLED - 1;
}

static bool is_ending(const sley__child *child)
{
    DWORD code;
    return GetExitCodeProcess(sley__handle_of(child->handle), &code) && code != STILL_ACTIVE;
}

/* Windows refuses to end a process twice. */
static int send_signal(const sley__child *child, int signo)
{
    if (signo == 0)
        return 0;
    if (signo != SIGTERM && signo != SIGKILL)
        return sley__lacks("a signal to a child other than SIGTERM and SIGKILL");
    UINT code = (UINT)ENDED_BY_SIGNAL + (UINT)signo;
    if (child->group ? TerminateJobObject(sley__handle_of(child->job), code)
                     : TerminateProcess(sley__handle_of(child->handle), code))
        return 0;
    int error = sley__last_error();
    if (is_ending(child) || has_ended(child))
        return 0;
    return error == -EACCES ? -EPERM : error;
}

static int stop(const sley__child *child, int force)
{
    return send_signal(child, force ? SIGKILL : SIGTERM);
}

static void await_end(const sley__child *child)
{
    (void)WaitForSingleObject(sley__handle_of(child->handle), INFINITE);
}

/* A process leaves nothing to reap once its handles are closed. */
static void abandon(sley__child *child)
{
    close_job(child);
    free(child);
}

const sley__children sley__host_children = {
    .open_pipe = sley__open_pipe_for_child,
    .start = sley__spawn,
    .status = status_of,
    .signal = send_signal,
    .stop = stop,
    .await_end = await_end,
    .abandon = abandon,
};
