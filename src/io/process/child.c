/* Handles to child processes. */
#include "io/process/child.h"

#include "base/options.h"
#include "core/op/parent.h"
#include "io/handle/closer.h"
#include "io/handle/watch.h"
#include "platform/host/mutex.h"
#include "platform/io/child.h"
#include "platform/io/descriptor.h"

#include <sley/pipe.h>
#include <sley/time.h>

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define CHECK_PERIOD SLEY_MS(5)

struct sley_process {
    sley__child child; /* First, because the platform frees the block if it is abandoned. */
    atomic_size_t refs;
    sley__host_mutex mutex; /* Keeps a signal from being sent once the child has been reaped. */
    int status;             /* -EAGAIN until the child is reaped. */
    unsigned generation;
};

static const sley__children *platform(void) { return sley__tls.io->children; }

/* ---- Spawning ---- */

static const char *fault_of_stream(sley_stdio stream, bool may_merge)
{
    if ((unsigned)stream.kind > SLEY_STDIO_MERGE || (stream.kind == SLEY_STDIO_MERGE && !may_merge))
        return "a standard stream has a kind that it cannot have";
    if ((stream.kind == SLEY_STDIO_PIPE) != (stream.stream != NULL))
        return "SLEY_STDIO_PIPE and a place for the stream go together";
    if (stream.kind != SLEY_STDIO_FD && stream.fd != 0)
        return "a descriptor for a standard stream needs SLEY_STDIO_FD";
    return NULL;
}

static const char *fault_of_extras(const sley_process_options *options)
{
    const sley_child_user *as = options->credentials;
    if (!options->fds && options->fd_count != 0)
        return "fd_count is set, but fds is NULL";
    if (options->fd_count > SLEY_PROCESS_MAX_FDS)
        return "it is given more descriptors than SLEY_PROCESS_MAX_FDS";
    /* To the system, -1 means that the child keeps this process's own. */
    if (as && (as->user == (uid_t)-1 || as->group == (gid_t)-1))
        return "-1 is no user or group";
    return NULL;
}

bool sley__spawn_is_valid(const char *const argv[], const sley_process_options *options)
{
    if (!argv || !argv[0]) {
        sley_log("cannot run a command that has no program");
        return false;
    }
    const sley_stdio streams[] = {options->input, options->output, options->errors};
    const char *fault = fault_of_extras(options);
    for (int i = 0; !fault && i < SLEY__STANDARD_STREAMS; i++)
        fault = fault_of_stream(streams[i], i == SLEY__STANDARD_STREAMS - 1);
    for (int i = 0; !fault && i < SLEY__STANDARD_STREAMS; i++)
        if (streams[i].stream &&
            streams[i].stream == streams[(i + 1) % SLEY__STANDARD_STREAMS].stream)
            fault = "each pipe needs a place of its own; SLEY_STDIO_MERGE joins the two outputs";
    for (const char *const *entry = options->env; !fault && entry && *entry; entry++)
        if (!strchr(*entry, '='))
            fault = "an entry of the environment is not NAME=value";
    if (fault)
        sley_log("cannot run \"%s\": %s", argv[0], fault);
    return !fault && (!options->credentials ||
                      sley__reserved_zero(options->credentials->reserved, "a child's credentials"));
}

/* Stores our end as a stream, and turns `stream` into an SLEY_STDIO_FD of the child's end. */
static int open_pipe(int number, sley_stdio *stream)
{
    int ours;
    int status = platform()->open_pipe(number, &ours, &stream->fd);
    if (status < 0)
        return status;
    stream->kind = SLEY_STDIO_FD;
    status = sley_stream_from_fd(stream->stream, ours);
    if (status < 0)
        sley__fd_close(ours);
    return status;
}

/* A program that has just been written through a stream is busy until its close has ended. */
static int start(sley__child *out, const char *const argv[], const sley_process_options *options)
{
    int status = platform()->start(out, argv, options);
    if (status == -ETXTBSY) {
        sley__await_background_closes();
        status = platform()->start(out, argv, options);
    }
    if (status == -ETXTBSY)
        sley_log("cannot run \"%s\": it is still open for writing", argv[0]);
    return status;
}

static int start_with_pipes(sley__child *out, const char *const argv[],
                            sley_process_options options)
{
    sley_stdio *streams[] = {&options.input, &options.output, &options.errors};
    int result = 0;
    for (int i = 0; result == 0 && i < SLEY__STANDARD_STREAMS; i++)
        result = streams[i]->stream ? open_pipe(i, streams[i]) : 0;
    if (result == 0)
        result = start(out, argv, &options);
    for (int i = 0; i < SLEY__STANDARD_STREAMS; i++) {
        if (!streams[i]->stream || streams[i]->kind != SLEY_STDIO_FD)
            continue;
        sley__fd_close(streams[i]->fd);
        if (result < 0) {
            sley_stream_close(*streams[i]->stream);
            *streams[i]->stream = NULL;
        }
    }
    return result;
}

int sley_process_spawn(sley_process **out, const char *const argv[],
                       const sley_process_options *options)
{
    sley_process_options chosen = options ? *options : (sley_process_options){0};
    sley_stream **streams[] = {chosen.input.stream, chosen.output.stream, chosen.errors.stream};
    for (int i = 0; i < SLEY__STANDARD_STREAMS; i++)
        if (streams[i])
            *streams[i] = NULL;
    if (!out) {
        sley_log("sley_process_spawn needs a place for the process");
        return -EINVAL;
    }
    *out = NULL;
    if (!sley__options_known(options) || !sley__spawn_is_valid(argv, &chosen))
        return -EINVAL;
    sley_process *p = malloc(sizeof *p);
    if (!p)
        return -ENOMEM;
    *p = (sley_process){.refs = 1, .status = -EAGAIN, .generation = sley__generation};
    int status = start_with_pipes(&p->child, argv, chosen);
    if (status < 0) {
        free(p);
        return status;
    }
    *out = p;
    return 0;
}

/* ---- The handle ---- */

static bool is_ours(const sley_process *p) { return p && p->generation == sley__generation; }

pid_t sley_process_pid(const sley_process *p) { return p ? p->child.pid : -ESRCH; }

static int unless_reaped(sley_process *p, int (*send)(const sley__child *, int), int arg)
{
    if (!is_ours(p))
        return -ESRCH;
    sley__host_lock(&p->mutex);
    int result = p->status == -EAGAIN ? send(&p->child, arg) : -ESRCH;
    sley__host_unlock(&p->mutex);
    return result;
}

int sley_process_kill(sley_process *p, int signo)
{
    return unless_reaped(p, platform()->signal, signo);
}

int sley__process_stop(sley_process *p, bool force)
{
    return unless_reaped(p, platform()->stop, force);
}

void sley_process_release(sley_process *p)
{
    if (!p || --p->refs != 0)
        return;
    if (is_ours(p) && p->child.handle >= 0)
        sley__fd_close(p->child.handle);
    if (is_ours(p) && p->status == -EAGAIN)
        platform()->abandon(&p->child);
    else
        free(p);
}

/* ---- Waiting ---- */

int sley__process_status(sley_process *p, bool reap)
{
    sley__host_lock(&p->mutex);
    bool known = p->status != -EAGAIN;
    int status = known ? p->status : platform()->status(&p->child, reap);
    if (reap || status < 0)
        p->status = status;
    sley__host_unlock(&p->mutex);
    if (!known && status == -ECHILD)
        sley_log("the status of process %d is lost: do not ignore SIGCHLD, or wait for any child",
                 (int)p->child.pid);
    return status;
}

void sley__process_await_end(sley_process *p) { platform()->await_end(&p->child); }

/* While a debugger holds the status back, the handle stays signalled, so waiting for the handle
 * again would spin. */
sley_op *sley__process_next_check(sley_process *p, bool first)
{
    return first && p->child.handle >= 0 ? sley__handle_wait(p->child.handle)
                                         : sley_sleep(CHECK_PERIOD);
}

/* The status is asked for once more after a cancel, so a child that ended in time beats a timeout
 * also where there is no handle to wait for. */
static ssize_t wait_for_status(void *arg)
{
    sley_process *p = arg;
    ssize_t failure = 0;
    for (bool first = true;; first = false) {
        int status = sley__process_status(p, true);
        if (status != -EAGAIN || failure < 0)
            return status != -EAGAIN ? status : failure;
        ssize_t result = sley_await(sley__process_next_check(p, first));
        if (result == -ECANCELED || !first) /* Sleeping can stand in for a first wait that fails. */
            failure = result;
    }
}

/* A task, with the argument to release when the op is destroyed. */
typedef struct owner {
    sley__wrapper wrapper;
    void *arg;
    void (*release)(void *arg);
} owner;

static void owner_destroy(sley_op *op)
{
    owner self = *(owner *)op;
    sley__wrapper_destroy(op);
    self.release(self.arg);
}

sley_op *sley__task_owning(sley_task_fn *fn, void *arg, void (*release)(void *arg))
{
    static const sley__op_class cls = {.name = "process",
                                       .start = sley__wrapper_start,
                                       .cancel = sley__wrapper_cancel,
                                       .destroy = owner_destroy,
                                       .child_ended = sley__wrapper_child_ended};
    owner *self = sley__wrapper_new(&cls, sizeof *self, sley_task(fn, arg));
    if (!self) {
        release(arg);
        return NULL;
    }
    self->arg = arg;
    self->release = release;
    return (sley_op *)self;
}

static void release_handle(void *p) { sley_process_release(p); }

sley_op *sley_process_wait(sley_process *p)
{
    if (!is_ours(p))
        return sley__op_ready(-ECHILD);
    p->refs++;
    return sley__task_owning(wait_for_status, p, release_handle);
}
