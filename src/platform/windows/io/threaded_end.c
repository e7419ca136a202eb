/* Transfers on a console, or on a pipe whose calls may block, as an inherited one's do.
 *
 * Windows runs the calls on a synchronous pipe one at a time, for all who hold it, so even a query
 * can wait behind another process's transfer. A thread of the end's own therefore makes every call.
 * For a poll it waits for input and takes none. It takes input once a read has asked for what it
 * saw, so that the rest is left to other processes. Only a pipe that Wine has from Unix cannot be
 * waited for like that, and is read ahead. */
#include "platform/host/thread.h"
#include "platform/windows/io/console.h"
#include "platform/windows/io/pipe_end.h"

enum {
    STACK_SIZE = 64 * 1024,
    LONGEST_READ_MS = 50, /* For which a read keeps the pipe's other holders waiting. */
    HANDOVER_MS = 20,     /* The longest that the owner waits for the thread of a pipe. */
    CONSOLE_CLOSE_MS = 250,
};

typedef struct threaded_end {
    sley__pipe_end base;
    HANDLE thread;        /* NULL until it is needed. */
    HANDLE wake;          /* The event for which the thread waits. */
    HANDLE call_done;     /* For the thread's calls, in case the handle is overlapped. */
    PTP_TIMER read_timer; /* Cancels a pipe's read. */
    OVERLAPPED read, write;
    bool wants_input, wants_status, closed;
    bool reading;      /* The thread is in a pipe's read, or in a console's read of a line. */
    bool line_ended;   /* The close has pressed Enter, to end a console's read. */
    bool has_input;    /* The thread has seen input, and has not taken it. */
    bool from_unix;    /* It is a pipe that Wine has from Unix, or another that answers no query. */
    bool is_contended; /* The query before the last write had to wait for another holder. */
    int hangup;        /* POLLHUP or POLLERR, once the other side has gone. */
    int input_error;   /* For the next read. -EPIPE is the end of the input. */
    DWORD asked;       /* Not 0 while the thread has to take up to that much input. */
    DWORD output_size; /* Not 0 while the thread has to write. */
    size_t start, end; /* Of the input that the thread has read. */
    sley__console_text text;
    char input[SLEY__PIPE_SIZE];
} threaded_end;

static threaded_end *self_of(sley__pipe_end *end) { return (threaded_end *)end; }
static bool is_console(const threaded_end *self) { return self->base.info.type != SLEY__FD_PIPE; }
static void lock(threaded_end *self) { AcquireSRWLockExclusive(&self->base.lock); }
static void unlock(threaded_end *self) { ReleaseSRWLockExclusive(&self->base.lock); }

static bool has_news(const threaded_end *self)
{
    return self->start != self->end || self->input_error || self->has_input;
}

/* ---- Calls that block ---- */

/* Gives the result of a transfer that has `succeeded` or not. Wine ends a pipe from Unix as it
 * would a file. Only with an OVERLAPPED does that differ from an empty write. */
static ssize_t finish(threaded_end *self, OVERLAPPED *call, BOOL succeeded, DWORD *count)
{
    if (!succeeded && GetLastError() == ERROR_IO_PENDING)
        succeeded = GetOverlappedResult(self->base.handle, call, count, TRUE);
    if (succeeded || *count != 0 || GetLastError() == ERROR_MORE_DATA)
        return *count;
    return GetLastError() == ERROR_HANDLE_EOF ? -EPIPE : sley__last_error();
}

static ssize_t read_pipe(threaded_end *self, DWORD capacity)
{
    DWORD count = 0;
    self->read = sley__signalling_only(self->call_done);
    ULARGE_INTEGER due = {.QuadPart = (ULONGLONG)(-10000LL * LONGEST_READ_MS)};
    SetThreadpoolTimer(self->read_timer, &(FILETIME){due.LowPart, due.HighPart}, LONGEST_READ_MS,
                       0);
    BOOL succeeded = ReadFile(self->base.handle, self->input, capacity, &count, &self->read);
    ssize_t result = finish(self, &self->read, succeeded, &count);
    SetThreadpoolTimer(self->read_timer, NULL, 0, 0);
    if (result == -ECANCELED) /* Lets the other holders have their turn. */
        (void)WaitForSingleObject(self->wake, 1);
    return result;
}

static void CALLBACK on_read_timer(PTP_CALLBACK_INSTANCE instance, void *end, PTP_TIMER timer)
{
    (void)instance, (void)timer;
    (void)CancelIoEx(self_of(end)->base.handle, &self_of(end)->read);
}

static int write_output(threaded_end *self, DWORD size)
{
    const char *data = self->base.output;
    if (is_console(self))
        return sley__console_write(self->base.handle, &self->text, data, size);
    while (size > 0 && !self->base.dropped_output) {
        DWORD count = 0;
        self->write = sley__signalling_only(self->call_done);
        BOOL succeeded = WriteFile(self->base.handle, data, size, &count, &self->write);
        ssize_t result = finish(self, &self->write, succeeded, &count);
        if (result < 0)
            return (int)result;
        data += count;
        size -= count;
    }
    return 0;
}

/* ---- The thread, which holds the lock except in those calls ---- */

static void announce_input(threaded_end *self)
{
    if (!has_news(self))
        return;
    self->wants_input = false;
    SetEvent(self->base.input_event);
}

/* Keeps the result of a read: a count of bytes in `input`, or a negative errno. */
static void keep(threaded_end *self, ssize_t result)
{
    if (result > 0) {
        self->start = 0;
        self->end = (size_t)result;
    } else if (result != 0 && result != -EAGAIN && result != -ECANCELED) {
        self->input_error = (int)result;
    }
    announce_input(self);
}

static sley__pipe_status query(threaded_end *self)
{
    sley__pipe_status status;
    unlock(self);
    bool known = sley__pipe_query(&self->base, &status);
    lock(self);
    self->wants_status = false;
    self->from_unix = !known;
    self->hangup = status.events & (POLLHUP | POLLERR);
    self->has_input = status.input != 0 && self->asked == 0;
    if (status.events == POLLHUP)
        self->input_error = -EPIPE;
    announce_input(self);
    return status;
}

/* The owner waits for a write that the pipe has room for, and for no other. */
static void write_for_owner(threaded_end *self)
{
    if (!is_console(self)) {
        sley_ns began = sley__clock_real();
        DWORD room = query(self).room;
        self->is_contended = sley__clock_real() - began > SLEY_MS(2);
        if (room < self->output_size && !self->hangup)
            sley__pipe_end_release_writer(&self->base);
    }
    unlock(self);
    int status = write_output(self, self->output_size);
    lock(self);
    self->base.output_error = status;
    self->output_size = 0;
    SetEvent(self->base.written_event);
    sley__pipe_end_release_writer(&self->base);
}

static void serve_pipe_input(threaded_end *self)
{
    DWORD available = query(self).input;
    DWORD size = available < self->asked ? available : self->asked;
    if (size == 0) /* Another holder may have taken what the read asked for. */
        self->asked = 0;
    if (size == 0 && (!self->wants_input || self->output_size != 0))
        return;
    self->reading = true;
    unlock(self);
    ssize_t result = read_pipe(self, self->from_unix ? SLEY__PIPE_SIZE : size);
    lock(self);
    self->reading = false;
    self->asked = 0;
    self->has_input = available > size;
    keep(self, result);
}

static void serve_console_input(threaded_end *self)
{
    unlock(self);
    ssize_t result =
        self->text.in_line ? 0 : sley__console_await_key(self->base.handle, self->wake);
    lock(self);
    self->has_input = result == 0 && self->asked == 0;
    if (result == 0 && self->asked != 0) {
        self->reading = true;
        unlock(self);
        result = sley__console_read(self->base.handle, &self->text, self->input, SLEY__PIPE_SIZE);
        lock(self);
        self->reading = false;
    }
    if (result != -EAGAIN)
        self->asked = 0;
    keep(self, result);
}

static void close_tools(threaded_end *self)
{
    if (self->read_timer) {
        WaitForThreadpoolTimerCallbacks(self->read_timer, TRUE);
        CloseThreadpoolTimer(self->read_timer);
    }
    if (self->wake)
        CloseHandle(self->wake);
    if (self->call_done)
        CloseHandle(self->call_done);
}

static DWORD WINAPI serve(void *arg)
{
    threaded_end *self = arg;
    lock(self);
    while (self->output_size != 0 || !self->closed) {
        if (self->output_size != 0) {
            write_for_owner(self);
        } else if (self->wants_input || self->asked != 0) {
            (is_console(self) ? serve_console_input : serve_pipe_input)(self);
        } else if (self->wants_status) {
            (void)query(self);
        } else {
            unlock(self);
            (void)WaitForSingleObject(self->wake, INFINITE);
            lock(self);
        }
    }
    unlock(self);
    if (is_console(self) && (self->line_ended || self->start != self->end))
        sley__console_give_back(self->input + self->start, self->end - self->start,
                                self->line_ended);
    close_tools(self);
    sley__pipe_end_unref(&self->base);
    return 0;
}

/* ---- The owner's calls, none of which waits for a pipe's other holders ---- */

static int wake_thread(threaded_end *self)
{
    if (self->closed)
        return -EBADF;
    if (self->thread)
        return SetEvent(self->wake) ? 0 : sley__last_error();
    self->wake = CreateEventW(NULL, FALSE, FALSE, NULL);
    self->call_done = CreateEventW(NULL, TRUE, FALSE, NULL);
    self->read_timer = CreateThreadpoolTimer(on_read_timer, self, NULL);
    if (self->wake && self->call_done && self->read_timer)
        self->thread =
            CreateThread(NULL, STACK_SIZE, serve, self, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (!self->thread) {
        close_tools(self);
        return -ENOMEM;
    }
    self->base.refs++;
    return 0;
}

/* If the thread is only about to read, its timer cancels the read. A console's read goes on, and
 * its bytes are kept, since the console would discard the line of a cancelled one. */
static void interrupt_read(threaded_end *self)
{
    if (self->reading && !is_console(self))
        (void)CancelIoEx(self->base.handle, &self->read);
}

/* Gives what the thread last saw, and has it look again for the next call. */
static int state(sley__pipe_end *end)
{
    threaded_end *self = self_of(end);
    if (!is_console(self) && !self->from_unix && !self->wants_status)
        self->wants_status = wake_thread(self) == 0;
    int events = (has_news(self) ? POLLIN : 0) | (end->output_error ? POLLERR : 0);
    if (self->input_error && !is_console(self))
        events |= POLLHUP;
    /* A poll that ended for the hang-up would only be made again until the input has come. */
    return self->asked != 0 ? events : events | self->hangup;
}

static int await_input(sley__pipe_end *end)
{
    ResetEvent(end->input_event);
    self_of(end)->wants_input = true;
    return wake_thread(self_of(end));
}

static void stop_awaiting_input(sley__pipe_end *end)
{
    threaded_end *self = self_of(end);
    if (self->wants_input && self->thread && !self->closed)
        SetEvent(self->wake);
    self->wants_input = false;
    self->asked = 0;
    interrupt_read(self);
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
    if (error || !self->has_input)
        return error ? error : -EAGAIN;
    self->has_input = false;
    self->asked = capacity < SLEY__PIPE_SIZE ? (DWORD)capacity : SLEY__PIPE_SIZE;
    error = wake_thread(self);
    return error ? error : -EAGAIN;
}

/* The short wait keeps a write that the pipe takes at once in order with the C runtime's output. */
static int start_write(sley__pipe_end *end, DWORD size)
{
    threaded_end *self = self_of(end);
    int status = wake_thread(self);
    if (status < 0)
        return status;
    self->output_size = size;
    interrupt_read(self);
    bool is_quick = !is_console(self) && !self->from_unix && !self->is_contended;
    return sley__pipe_end_hand_over(end, is_quick ? HANDOVER_MS : 0);
}

static void cancel_write(sley__pipe_end *end)
{
    (void)CancelIoEx(end->handle, &self_of(end)->write);
}

/* A short wait for the thread lets the other side see the close at once, and a console's next
 * reader find the line that was given back. */
static void close_end(sley__pipe_end *end)
{
    threaded_end *self = self_of(end);
    stop_awaiting_input(end);
    self->closed = true;
    if (!self->thread)
        return;
    SetEvent(self->wake);
    if (is_console(self) && self->reading)
        self->line_ended = sley__console_end_line();
    if (self->output_size == 0 && !(self->from_unix && self->reading)) {
        unlock(self);
        (void)WaitForSingleObject(self->thread, is_console(self) ? CONSOLE_CLOSE_MS : HANDOVER_MS);
        lock(self);
    }
    CloseHandle(self->thread);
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
