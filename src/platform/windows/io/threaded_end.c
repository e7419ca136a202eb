/* Transfers on a console, or on a pipe whose calls block, as an inherited one's do.
 *
 * A thread of the end's own makes each call that may have to wait, one at a time. For a poll it
 * waits for input and takes none, so that what no read here asks for is left to other processes.
 * Only a pipe that Wine has from Unix cannot be waited for like that, and is read ahead. */
#include "platform/windows/io/console.h"
#include "platform/windows/io/pipe_end.h"

#include <stdlib.h>

enum { STACK_SIZE = 64 * 1024 };

typedef struct threaded_end {
    sley__pipe_end base;
    HANDLE thread; /* NULL until it is needed. */
    HANDLE wake;   /* The event for which the thread waits. */
    bool wants_input, reading, closed;
    bool has_key, takes_keys; /* A console has input, and a read has asked for it. */
    bool is_native;           /* It is a pipe of Windows, and not one that Wine has from Unix. */
    int input_error;          /* For the next read. -EPIPE is the end of the input. */
    int output_error;         /* For every later write. */
    DWORD output_size;        /* Not 0 while the thread has to write. */
    size_t start, end;        /* Of the input that the thread has read. */
    sley__console_text text;
    char input[SLEY__PIPE_SIZE];
} threaded_end;

static threaded_end *self_of(sley__pipe_end *end) { return (threaded_end *)end; }
static bool is_console(const threaded_end *self) { return self->base.info.type != SLEY__FD_PIPE; }

/* ---- Calls that block ---- */

/* Wine ends a pipe from Unix as it would a file. Only with an OVERLAPPED does that differ from an
 * empty write. */
static ssize_t read_pipe(HANDLE pipe, void *buffer, DWORD capacity)
{
    DWORD count = 0;
    if (!ReadFile(pipe, buffer, capacity, &count, &(OVERLAPPED){0}) && count == 0 &&
        GetLastError() != ERROR_MORE_DATA)
        return GetLastError() == ERROR_HANDLE_EOF ? -EPIPE : sley__last_error();
    return count != 0 || capacity == 0 ? (ssize_t)count : -EAGAIN;
}

static int write_output(threaded_end *self, DWORD size)
{
    const char *data = self->base.output;
    if (is_console(self))
        return sley__console_write(self->base.handle, &self->text, data, size);
    for (DWORD count; size > 0; data += count, size -= count)
        if (!WriteFile(self->base.handle, data, size, &count, NULL))
            return sley__last_error();
    return 0;
}

/* ---- The thread, which holds the lock except in those calls ---- */

static void write_for_owner(threaded_end *self)
{
    ReleaseSRWLockExclusive(&self->base.lock);
    int status = write_output(self, self->output_size);
    AcquireSRWLockExclusive(&self->base.lock);
    self->output_error = status;
    self->output_size = 0;
    SetEvent(self->base.written_event);
}

/* Gives a count of bytes in `input`; 0 if there is input, of which it has taken none; or a
 * negative errno. */
static ssize_t wait_for_input(threaded_end *self, bool takes)
{
    HANDLE handle = self->base.handle;
    if (!is_console(self))
        return read_pipe(handle, self->input, takes ? SLEY__PIPE_SIZE : 0);
    int status = self->text.in_line ? 0 : sley__console_await_key(handle, self->wake);
    return status < 0 || !takes
               ? status
               : sley__console_read(handle, &self->text, self->input, SLEY__PIPE_SIZE);
}

static void read_for_owner(threaded_end *self)
{
    bool takes = is_console(self) ? self->takes_keys : !self->is_native;
    self->reading = true;
    ReleaseSRWLockExclusive(&self->base.lock);
    ssize_t count = wait_for_input(self, takes);
    AcquireSRWLockExclusive(&self->base.lock);
    self->reading = false;
    if (count == -EAGAIN || count == -ECANCELED)
        return;
    self->start = 0;
    self->end = count > 0 ? (size_t)count : 0;
    self->input_error = count < 0 ? (int)count : 0;
    self->has_key = is_console(self) && count == 0;
    self->wants_input = self->takes_keys = false;
    SetEvent(self->base.input_event);
}

static DWORD WINAPI serve(void *arg)
{
    threaded_end *self = arg;
    AcquireSRWLockExclusive(&self->base.lock);
    while (self->output_size != 0 || !self->closed) {
        if (self->output_size != 0) {
            write_for_owner(self);
        } else if (self->wants_input) {
            read_for_owner(self);
        } else {
            ReleaseSRWLockExclusive(&self->base.lock);
            (void)WaitForSingleObject(self->wake, INFINITE);
            AcquireSRWLockExclusive(&self->base.lock);
        }
    }
    CloseHandle(self->wake);
    CloseHandle(self->thread);
    self->thread = NULL;
    ReleaseSRWLockExclusive(&self->base.lock);
    sley__pipe_end_unref(&self->base);
    return 0;
}

static int wake_thread(threaded_end *self)
{
    if (self->thread)
        return SetEvent(self->wake) ? 0 : sley__last_error();
    if (!(self->wake = CreateEventW(NULL, FALSE, FALSE, NULL)))
        return sley__last_error();
    self->thread =
        CreateThread(NULL, STACK_SIZE, serve, self, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (!self->thread) {
        CloseHandle(self->wake);
        return -ENOMEM;
    }
    self->base.refs++;
    return 0;
}

/* The thread may be about to read, so this tries until it has stopped. A read that cannot be
 * cancelled goes on, and its bytes are kept. */
static void interrupt_read(threaded_end *self)
{
    bool wanted = self->wants_input;
    self->wants_input = false;
    while (self->reading) {
        SetEvent(self->wake);
        (void)CancelSynchronousIo(self->thread);
        if (!self->is_native)
            break;
        ReleaseSRWLockExclusive(&self->base.lock);
        (void)SwitchToThread();
        AcquireSRWLockExclusive(&self->base.lock);
    }
    self->wants_input = wanted && self->start == self->end && !self->input_error;
}

/* ---- The owner's calls ---- */

/* False also while the thread is in a call, for which the query would wait. */
static bool query(threaded_end *self, sley__pipe_status *out)
{
    *out = (sley__pipe_status){0};
    if (is_console(self) || self->reading || self->output_size != 0)
        return false;
    return self->is_native = sley__pipe_query(&self->base, out);
}

static int state(sley__pipe_end *end)
{
    threaded_end *self = self_of(end);
    sley__pipe_status status;
    (void)query(self, &status);
    if (self->start != self->end || self->input_error || self->has_key)
        status.events |= POLLIN;
    if (self->input_error && !is_console(self))
        status.events |= POLLHUP;
    return status.events | (self->output_error ? POLLERR : 0);
}

static int await_input(sley__pipe_end *end)
{
    ResetEvent(end->input_event);
    self_of(end)->wants_input = true;
    return wake_thread(self_of(end));
}

static void stop_awaiting_input(sley__pipe_end *end)
{
    self_of(end)->wants_input = false;
    interrupt_read(self_of(end));
}

static ssize_t read_now(sley__pipe_end *end, void *buffer, size_t capacity)
{
    threaded_end *self = self_of(end);
    size_t held = self->end - self->start;
    if (held != 0) {
        size_t count = held < capacity ? held : capacity;
        memcpy(buffer, self->input + self->start, count);
        self->start += count;
        return (ssize_t)count;
    }
    int error = self->input_error;
    if (is_console(self)) /* More can be typed after Ctrl-Z. */
        self->input_error = 0;
    self->takes_keys |= self->has_key;
    self->has_key = false;
    sley__pipe_status status;
    if (error || !query(self, &status))
        return error ? error : -EAGAIN;
    if (status.input == 0)
        return status.events ? 0 : -EAGAIN;
    return read_pipe(end->handle, buffer, capacity < status.input ? (DWORD)capacity : status.input);
}

/* What the pipe has room for is written at once, so it stays in order with the C runtime's output.
 */
static int start_write(sley__pipe_end *end, DWORD size)
{
    threaded_end *self = self_of(end);
    if (self->output_error)
        return self->output_error;
    interrupt_read(self);
    sley__pipe_status status;
    if (query(self, &status) && (status.room >= size || status.events & (POLLERR | POLLHUP))) {
        int result = write_output(self, size);
        return result == 0 && self->wants_input ? wake_thread(self) : result;
    }
    int result = wake_thread(self);
    if (result == 0) {
        self->output_size = size;
        ResetEvent(end->written_event);
    }
    return result;
}

static void cancel_write(sley__pipe_end *end)
{
    if (self_of(end)->output_size != 0)
        (void)CancelSynchronousIo(self_of(end)->thread);
}

/* An idle thread is waited for, so that the other side sees the close at once. */
static void close_end(sley__pipe_end *end)
{
    threaded_end *self = self_of(end);
    stop_awaiting_input(end);
    self->closed = true;
    HANDLE process = GetCurrentProcess(), thread = NULL;
    if (self->thread && !self->reading && self->output_size == 0)
        (void)DuplicateHandle(process, self->thread, process, &thread, SYNCHRONIZE, FALSE, 0);
    if (self->thread)
        SetEvent(self->wake);
    if (!thread)
        return;
    ReleaseSRWLockExclusive(&end->lock);
    (void)WaitForSingleObject(thread, INFINITE);
    AcquireSRWLockExclusive(&end->lock);
    CloseHandle(thread);
}

const sley__pipe_end_class sley__threaded_end = {
    .size = sizeof(threaded_end),
    .state = state,
    .await_input = await_input,
    .stop_awaiting_input = stop_awaiting_input,
    .read = read_now,
    .start_write = start_write,
    .cancel_write = cancel_write,
    .close = close_end,
};
