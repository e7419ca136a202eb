/* Runs a command to its end, feeding its input and capturing its output. */
#include "base/options.h"
#include "core/op/op.h"
#include "io/process/child.h"
#include "platform/io/child.h"
#include "platform/io/pipe.h"

#include <sley/combine.h>
#include <sley/op.h>
#include <sley/watch.h>

#include <stdlib.h>
#include <string.h>

#define DEFAULT_GRACE SLEY_S(5)

enum { INPUT, OUTPUT, ERRORS, STREAMS };
enum { MOST_IN_A_TURN = 1024 * 1024 }; /* Also the most that a pipe holds without privilege. */

/* Copies of the arguments, the environment and the folder follow the struct in one allocation. */
typedef struct command {
    sley_run_options options;
    const char *const *argv;
    sley_process *process;
    int pipes[STREAMS];          /* Our ends; -1 where there is no pipe, or no longer. */
    bool handle_signalled;       /* The child's handle has told of its end. */
    bool stopping;               /* The child has been asked to end. */
    sley_child_user credentials; /* Where the copied options point. */
} command;

static void close_end(int *fd)
{
    if (*fd >= 0)
        sley__fd_close(*fd);
    *fd = -1;
}

/* ---- Moving bytes. None of these waits. ---- */

static int feed(command *c)
{
    sley_run_options *o = &c->options;
    if (c->pipes[INPUT] < 0)
        return 0;
    ssize_t count = o->input_size ? sley__pipe_write(c->pipes[INPUT], o->input, o->input_size) : 0;
    if (count == -EPIPE) /* The child need not read it all. */
        count = (ssize_t)o->input_size;
    if (count < 0)
        return count == -EAGAIN ? 0 : (int)count;
    o->input = (const char *)o->input + count;
    o->input_size -= (size_t)count;
    if (o->input_size == 0)
        close_end(&c->pipes[INPUT]);
    return 0;
}

/* Reads one of the child's outputs into its capture, until the pipe is empty. */
static int collect(command *c, int number, sley_capture *capture)
{
    char spill[8192];
    for (size_t taken = 0; c->pipes[number] >= 0 && taken < MOST_IN_A_TURN;) {
        size_t room = capture->capacity - 1 - capture->size;
        ssize_t count = room
                            ? sley__pipe_read(c->pipes[number], capture->data + capture->size, room)
                            : sley__pipe_read(c->pipes[number], spill, sizeof spill);
        if (count < 0)
            return count == -EAGAIN ? 0 : (int)count;
        if (count == 0)
            close_end(&c->pipes[number]);
        taken += (size_t)count;
        if (room)
            capture->size += (size_t)count;
        else
            capture->dropped += (size_t)count;
        capture->data[capture->size] = '\0';
        if (capture->dropped != 0 && !c->options.truncate && !c->stopping)
            return -EMSGSIZE;
    }
    return 0;
}

static int collect_both(command *c)
{
    int status = collect(c, OUTPUT, c->options.output);
    return status < 0 ? status : collect(c, ERRORS, c->options.errors);
}

/* ---- Following the child ---- */

/* Gives the child's status without reaping it, so that its group can still be signalled. */
static ssize_t follow(void *arg)
{
    command *c = arg;
    for (;;) {
        bool capturing = c->pipes[OUTPUT] >= 0 || c->pipes[ERRORS] >= 0;
        /* Without a group, only the child was signalled, and its descendants may keep the pipes
         * open. */
        bool ends_with_child = !capturing || (c->stopping && !c->options.process.group);
        int status = ends_with_child ? sley__process_status(c->process, false) : -EAGAIN;
        if (status != -EAGAIN)
            return status;
        sley_op *events[STREAMS + 1];
        size_t count = 0;
        if (ends_with_child)
            events[count++] = sley__process_next_check(c->process, !c->handle_signalled);
        for (int i = 0; i < STREAMS; i++)
            if (c->pipes[i] >= 0)
                events[count++] = sley_fd_wait(c->pipes[i], i == INPUT ? POLLOUT : POLLIN);
        ssize_t result = sley_await(sley_any_ok_n(events, count));
        c->handle_signalled |= ends_with_child && result == 0;
        if (result >= 0)
            result = feed(c);
        if (result >= 0)
            result = collect_both(c);
        if (result < 0)
            return result;
    }
}

/* A cancel has cut follow() short. Gives the status of a command that had ended by then. */
static ssize_t status_if_ended(command *c)
{
    int status = sley__process_status(c->process, false);
    if (status < 0 || collect_both(c) < 0 || c->pipes[OUTPUT] >= 0 || c->pipes[ERRORS] >= 0)
        return -ECANCELED;
    return status;
}

static void stop(command *c)
{
    c->stopping = true;
    (void)sley__process_stop(c->process, false);
    sley_op *grace = sley_timeout(c->options.grace, sley_task(follow, c));
    (void)sley_await(sley_shield(SLEY_FOREVER, grace));
    /* A child that has changed its user cannot be signalled, so a wait for it might never end. */
    if (sley__process_stop(c->process, true) == -EPERM)
        sley_log("cannot stop \"%s\": it may not be signalled", c->argv[0]);
    else if (sley_await(sley_shield(SLEY_FOREVER, sley_process_wait(c->process))) == -ENOMEM)
        sley__process_await_end(c->process); /* It has been killed, so this is brief. */
    (void)collect_both(c);
}

static int launch(command *c)
{
    sley_run_options *o = &c->options;
    sley_stdio *streams[] = {&o->process.input, &o->process.output, &o->process.errors};
    const void *piped[] = {o->input, o->output, o->errors};
    int theirs[STREAMS] = {-1, -1, -1};
    int status = 0;
    for (int i = 0; status == 0 && i < STREAMS; i++) {
        if (piped[i]) {
            status = sley__tls.io->children->open_pipe(i, &c->pipes[i], &theirs[i]);
            *streams[i] = (sley_stdio){SLEY_STDIO_FD, .fd = theirs[i]};
        }
    }
    if (status == 0)
        status = feed(c);
    if (status == 0)
        status = sley_process_spawn(&c->process, c->argv, &o->process);
    for (int i = 0; i < STREAMS; i++)
        close_end(&theirs[i]);
    return status;
}

static ssize_t run(void *arg)
{
    command *c = arg;
    if (sley_cancelled())
        return -ECANCELED;
    int status = launch(c);
    if (status < 0)
        return status;
    ssize_t result = follow(c);
    if (result == -ECANCELED)
        result = status_if_ended(c);
    if (result < 0)
        stop(c);
    return result;
}

/* ---- The op ---- */

static void release(void *arg)
{
    command *c = arg;
    for (int i = 0; i < STREAMS; i++)
        close_end(&c->pipes[i]);
    sley_process_release(c->process);
    free(c);
}

/* Adds what a copy of the list needs to `*slots` and `*bytes`. */
static void measure(const char *const *list, size_t *slots, size_t *bytes)
{
    for (; list && *list; list++, ++*slots)
        *bytes += strlen(*list) + 1;
    ++*slots;
}

static const char *const *copy_list(const char *const *list, const char ***slot, char **text)
{
    const char **first = *slot;
    for (const char *const *item = list; item && *item; item++) {
        size_t size = strlen(*item) + 1;
        *(*slot)++ = memcpy(*text, *item, size);
        *text += size;
    }
    *(*slot)++ = NULL;
    return list ? first : NULL;
}

static command *new_command(const char *const argv[], const sley_run_options *options)
{
    const char *const folder[] = {options->process.folder, NULL};
    size_t slots = 0, bytes = 0;
    measure(argv, &slots, &bytes);
    measure(options->process.env, &slots, &bytes);
    measure(folder, &slots, &bytes);
    size_t fd_bytes = options->process.fd_count * sizeof(int);
    command *c = malloc(sizeof *c + slots * sizeof *argv + fd_bytes + bytes);
    if (!c)
        return NULL;
    const char **slot = (const char **)(c + 1);
    void *fds = (void *)(slot + slots);
    char *text = (char *)fds + fd_bytes;
    *c = (command){*options, .pipes = {-1, -1, -1}};
    c->argv = copy_list(argv, &slot, &text);
    c->options.process.env = copy_list(options->process.env, &slot, &text);
    c->options.process.folder = copy_list(folder, &slot, &text)[0];
    c->options.process.group |= options->process.session;
    if (fd_bytes != 0)
        c->options.process.fds = memcpy(fds, options->process.fds, fd_bytes);
    if (options->process.credentials) {
        c->credentials = *options->process.credentials;
        c->options.process.credentials = &c->credentials;
    }
    return c;
}

/* Empties a capture, which may be NULL. False if it has no buffer. */
static bool empty_capture(sley_capture *capture)
{
    if (!capture)
        return true;
    capture->size = 0;
    capture->dropped = 0;
    if (!capture->data || capture->capacity == 0)
        return false;
    capture->data[0] = '\0';
    return true;
}

static const char *fault_of(const sley_run_options *o)
{
    if (o->process.input.stream || o->process.output.stream || o->process.errors.stream)
        return "takes an input and captures instead of pipes";
    if (!o->input && o->input_size != 0)
        return "was given the size of an input, but no input";
    return o->grace < 0 ? "takes no negative grace" : NULL;
}

sley_op *sley_process_run(const char *const argv[], const sley_run_options *options)
{
    sley_run_options chosen = options ? *options : (sley_run_options){0};
    bool has_output = empty_capture(chosen.output), has_errors = empty_capture(chosen.errors);
    const char *fault = has_output && has_errors ? fault_of(&chosen) : "needs a capture's buffer";
    if (fault)
        sley_log("sley_process_run %s", fault);
    if (fault || !sley__options_known(options) || !sley__spawn_is_valid(argv, &chosen.process))
        return sley__op_ready(-EINVAL);
    if (chosen.grace == 0)
        chosen.grace = DEFAULT_GRACE;
    command *c = new_command(argv, &chosen);
    return c ? sley__task_owning(run, c, release) : NULL;
}
