/* Transfers on a pipe whose handle is overlapped, as those are that sley makes for itself.
 *
 * A read of no bytes tells when there is input, and takes none. Only a reset cancels a write,
 * since Windows would not say how much of it had gone. */
#include "platform/windows/io/pipe_end.h"

typedef struct overlapped_end {
    sley__pipe_end base;
    OVERLAPPED probe, write;
    bool probing; /* `probe` may be in use. */
    bool in_port;
} overlapped_end;

static overlapped_end *self_of(sley__pipe_end *end) { return (overlapped_end *)end; }

/* With the event's lowest bit set, no packet goes to a port that another holder has joined. */
static OVERLAPPED signalling_only(HANDLE event)
{
    return (OVERLAPPED){.hEvent = (HANDLE)((uintptr_t)event | 1)};
}

static int state(sley__pipe_end *end)
{
    sley__pipe_status status;
    (void)sley__pipe_query(end, &status);
    return status.events;
}

/* ---- Input ---- */

/* Gives the count, or a negative errno. */
static ssize_t finish_now(sley__pipe_end *end, OVERLAPPED *call)
{
    DWORD count = 0;
    if (!HasOverlappedIoCompleted(call))
        (void)CancelIoEx(end->handle, call);
    if (GetOverlappedResult(end->handle, call, &count, TRUE) || count != 0)
        return count;
    return sley__last_error();
}

static void stop_probe(sley__pipe_end *end)
{
    if (self_of(end)->probing)
        (void)finish_now(end, &self_of(end)->probe);
    self_of(end)->probing = false;
}

/* ERROR_MORE_DATA is for a pipe of messages, which is read as bytes. */
static int start_read(sley__pipe_end *end, void *buffer, DWORD size, OVERLAPPED *call)
{
    *call = signalling_only(end->input_event);
    if (ReadFile(end->handle, buffer, size, NULL, call) || GetLastError() == ERROR_IO_PENDING ||
        GetLastError() == ERROR_MORE_DATA)
        return 0;
    int error = sley__last_error();
    SetEvent(end->input_event);
    return error;
}

static int await_input(sley__pipe_end *end)
{
    static char nothing;
    overlapped_end *self = self_of(end);
    if (self->probing && !HasOverlappedIoCompleted(&self->probe))
        return 0;
    int status = start_read(end, &nothing, 0, &self->probe);
    self->probing = status == 0;
    return status == -EPIPE ? POLLHUP : status;
}

/* Another reader may get the bytes first. The read then has to wait, and is cancelled. */
static ssize_t read_now(sley__pipe_end *end, void *buffer, size_t capacity)
{
    sley__pipe_status status;
    if (!sley__pipe_query(end, &status))
        return sley__last_error();
    if (status.input == 0)
        return status.events ? 0 : -EAGAIN;
    stop_probe(end);
    OVERLAPPED call;
    ssize_t result =
        start_read(end, buffer, capacity < status.input ? (DWORD)capacity : status.input, &call);
    if (result == 0)
        result = finish_now(end, &call);
    return result == 0 || result == -ECANCELED ? -EAGAIN : result;
}

/* ---- Output ---- */

/* Windows cancels a thread's writes as the thread ends, unless their handle is in a port. So the
 * pipes that sley made join this one, whose packets are only thrown away. */
static _Atomic(HANDLE) write_port;

static bool join_port(HANDLE pipe)
{
    HANDLE none = NULL;
    HANDLE port = write_port ? NULL : CreateIoCompletionPort(INVALID_HANDLE_VALUE, NULL, 0, 0);
    if (port && !atomic_compare_exchange_strong(&write_port, &none, port))
        CloseHandle(port);
    return write_port && CreateIoCompletionPort(pipe, write_port, 0, 0);
}

static void discard_packets(void)
{
    OVERLAPPED_ENTRY packets[16];
    (void)GetQueuedCompletionStatusEx(write_port, packets, ARRAYSIZE(packets), &(ULONG){0}, 0,
                                      FALSE);
}

/* If the last write failed because the reader has gone, so does this one. */
static int start_write(sley__pipe_end *end, DWORD size)
{
    overlapped_end *self = self_of(end);
    if (end->pipe_id != 0 && !self->in_port)
        self->in_port = join_port(end->handle);
    self->write = signalling_only(end->written_event);
    if (self->in_port) {
        self->write.hEvent = end->written_event;
        discard_packets();
    }
    if (WriteFile(end->handle, end->output, size, NULL, &self->write) ||
        GetLastError() == ERROR_IO_PENDING)
        return 0;
    int error = sley__last_error();
    SetEvent(end->written_event);
    return error;
}

static void cancel_write(sley__pipe_end *end)
{
    (void)CancelIoEx(end->handle, &self_of(end)->write);
}

/* ---- Closing ---- */

static void CALLBACK on_written(PTP_CALLBACK_INSTANCE instance, void *end, PTP_WAIT wait,
                                TP_WAIT_RESULT result)
{
    (void)instance, (void)result;
    CloseThreadpoolWait(wait);
    sley__pipe_end_unref(end);
}

static void close_end(sley__pipe_end *end)
{
    stop_probe(end);
    if (!sley__pipe_end_is_writing(end))
        return;
    PTP_WAIT wait = CreateThreadpoolWait(on_written, end, NULL);
    if (!wait) {
        (void)finish_now(end, &self_of(end)->write);
        return;
    }
    end->refs++;
    SetThreadpoolWait(wait, end->written_event, NULL);
}

const sley__pipe_end_class sley__overlapped_end = {
    .size = sizeof(overlapped_end),
    .state = state,
    .await_input = await_input,
    .stop_awaiting_input = stop_probe,
    .read = read_now,
    .start_write = start_write,
    .cancel_write = cancel_write,
    .close = close_end,
};
