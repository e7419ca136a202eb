/* Transfers on a pipe whose handle is overlapped, as those are that sley makes for itself.
 *
 * A read of no bytes tells when there is input, and takes none. Only a reset cancels a write,
 * since Windows would not say how much of it had gone. */
#include "platform/windows/io/pipe_end.h"

typedef struct overlapped_end {
    sley__pipe_end base;
    OVERLAPPED probe, write;
    bool probing; /* `probe` may be in use. */
    bool closed;
    DWORD output_size;
} overlapped_end;

static overlapped_end *self_of(sley__pipe_end *end) { return (overlapped_end *)end; }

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
    *call = sley__signalling_only(end->input_event);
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

/* Windows cancels a thread's writes as the thread ends. A completion port would prevent that, but a
 * handle can join only one, for all its holders and for good. So one thread, which never ends,
 * starts every write. It cannot block, so the limit matters only while no thread can start. */
enum { STACK_SIZE = 64 * 1024, HANDOVER_MS = 1000 };

static DWORD WINAPI run_calls(void *unused)
{
    (void)unused;
    while (SleepEx(INFINITE, TRUE) == WAIT_IO_COMPLETION)
        continue;
    return 0;
}

static BOOL CALLBACK start_thread(INIT_ONCE *once, void *unused, void **thread)
{
    (void)once, (void)unused;
    *thread =
        CreateThread(NULL, STACK_SIZE, run_calls, NULL, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return *thread != NULL;
}

/* If the last write failed because the reader has gone, so does this one. */
static void CALLBACK write_for_owner(ULONG_PTR arg)
{
    sley__pipe_end *end = (sley__pipe_end *)arg;
    overlapped_end *self = self_of(end);
    AcquireSRWLockExclusive(&end->lock);
    self->write = sley__signalling_only(end->written_event);
    if (end->dropped_output)
        end->output_error = -ECANCELED;
    else if (!WriteFile(end->handle, end->output, self->output_size, NULL, &self->write) &&
             GetLastError() != ERROR_IO_PENDING)
        end->output_error = sley__last_error();
    if (end->output_error)
        SetEvent(end->written_event);
    sley__pipe_end_release_writer(end);
    /* A close that follows must find the reference gone, so that it closes the handle at once. */
    bool is_open = !self->closed;
    if (is_open)
        end->refs--;
    ReleaseSRWLockExclusive(&end->lock);
    if (!is_open)
        sley__pipe_end_unref(end);
}

static int start_write(sley__pipe_end *end, DWORD size)
{
    static INIT_ONCE once;
    HANDLE thread;
    if (!InitOnceExecuteOnce(&once, start_thread, NULL, &thread) ||
        !QueueUserAPC(write_for_owner, thread, (ULONG_PTR)end))
        return -ENOMEM;
    end->refs++;
    self_of(end)->output_size = size;
    return sley__pipe_end_hand_over(end, HANDOVER_MS);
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
    self_of(end)->closed = true;
    if (!sley__pipe_end_is_writing(end))
        return;
    PTP_WAIT wait = CreateThreadpoolWait(on_written, end, NULL);
    if (!wait) {
        end->dropped_output = true;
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
