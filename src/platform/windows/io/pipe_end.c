/* The records of pipe ends and consoles, and what the two ways to make their transfers share. */
#include "platform/windows/io/pipe_end.h"

#include "platform/io/counters.h"
#include "platform/io/parts.h"
#include "platform/windows/io/handle_kind.h"

#include <stdlib.h>
#include <winternl.h>

static SRWLOCK records_lock;
static sley__table open_ends;
static sley__list all_ends;

static void lock(sley__pipe_end *end) { AcquireSRWLockExclusive(&end->lock); }
static void unlock(sley__pipe_end *end) { ReleaseSRWLockExclusive(&end->lock); }

/* ---- Records ---- */

static sley__pipe_end *open_end(int fd)
{
    sley__entry *entry = sley__table_find(&open_ends, (uint64_t)fd);
    return entry ? sley__container_of(entry, sley__pipe_end, entry) : NULL;
}

sley__pipe_end *sley__pipe_end_find(int fd)
{
    AcquireSRWLockShared(&records_lock);
    sley__pipe_end *end = open_end(fd);
    if (end)
        end->refs++;
    ReleaseSRWLockShared(&records_lock);
    return end;
}

bool sley__is_pipe_end(int fd)
{
    AcquireSRWLockShared(&records_lock);
    bool found = open_end(fd);
    ReleaseSRWLockShared(&records_lock);
    return found;
}

static void destroy(sley__pipe_end *end)
{
    if (end->input_event)
        CloseHandle(end->input_event);
    if (end->written_event)
        CloseHandle(end->written_event);
    free(end->output);
    free(end);
}

/* The count falls under the lock, so that an end in the list can always be given a reference. */
void sley__pipe_end_unref(sley__pipe_end *end)
{
    if (!end)
        return;
    AcquireSRWLockExclusive(&records_lock);
    bool is_last = --end->refs == 0;
    if (is_last)
        sley__list_remove(&all_ends, &end->link);
    ReleaseSRWLockExclusive(&records_lock);
    if (is_last) {
        CloseHandle(end->handle);
        destroy(end);
    }
}

/* One thread can serve any pipe, except that a duplex one would not be read while a write waits. */
int sley__pipe_end_adopt(int fd, const sley__fd_info *info, uint64_t pipe_id)
{
    if (sley__is_pipe_end(fd))
        return 0;
    const sley__pipe_end_class *cls = pipe_id != 0 || sley__is_overlapped_duplex(fd)
                                          ? &sley__overlapped_end
                                          : &sley__threaded_end;
    sley__pipe_end *end = calloc(1, cls->size);
    if (!end)
        return -ENOMEM;
    *end = (sley__pipe_end){.cls = cls,
                            .refs = 1,
                            .handle = sley__handle_of(fd),
                            .info = *info,
                            .pipe_id = pipe_id,
                            .input_event = CreateEventW(NULL, TRUE, FALSE, NULL),
                            .written_event = CreateEventW(NULL, TRUE, TRUE, NULL)};
    if (!end->input_event || !end->written_event) {
        destroy(end);
        return -ENOMEM;
    }
    AcquireSRWLockExclusive(&records_lock);
    sley__table_add(&open_ends, &end->entry, (uint64_t)fd);
    sley__list_push(&all_ends, &end->link);
    ReleaseSRWLockExclusive(&records_lock);
    return 0;
}

bool sley__pipe_end_close(int fd)
{
    sley__pipe_end *end = sley__pipe_end_find(fd);
    if (!end)
        return false;
    AcquireSRWLockExclusive(&records_lock);
    sley__table_remove(&open_ends, &end->entry);
    end->refs--;
    ReleaseSRWLockExclusive(&records_lock);
    sley__fd_disown(fd);
    lock(end);
    end->cls->close(end);
    unlock(end);
    sley__pipe_end_unref(end);
    return true;
}

/* ---- Transfers ---- */

ssize_t sley__pipe_end_read(sley__pipe_end *end, void *buffer, size_t capacity)
{
    lock(end);
    ssize_t result = end->cls->read(end, buffer, capacity);
    unlock(end);
    return result == -EPIPE ? 0 : sley__count_received(result);
}

static ssize_t start_write(sley__pipe_end *end, const struct iovec parts[], size_t size)
{
    if (end->output_error)
        return end->output_error;
    if (sley__pipe_end_is_writing(end))
        return -EAGAIN;
    if (!end->output && !(end->output = malloc(SLEY__PIPE_SIZE)))
        return -ENOMEM;
    sley__parts_gather(end->output, parts, size);
    int status = end->cls->start_write(end, (DWORD)size);
    return status < 0 ? status : (ssize_t)size;
}

int sley__pipe_end_hand_over(sley__pipe_end *end, DWORD limit_ms)
{
    ResetEvent(end->written_event);
    end->writer_waits = limit_ms != 0;
    while (end->writer_waits &&
           SleepConditionVariableSRW(&end->writer_released, &end->lock, limit_ms, 0))
        continue;
    return end->output_error;
}

void sley__pipe_end_release_writer(sley__pipe_end *end)
{
    end->writer_waits = false;
    WakeAllConditionVariable(&end->writer_released);
}

/* Some readers would take a write of no bytes for the end. */
ssize_t sley__pipe_end_write(sley__pipe_end *end, const struct iovec parts[], size_t count)
{
    size_t size = sley__parts_size(parts, count);
    if (size == 0)
        return 0;
    sley__tls.counters.calls++;
    lock(end);
    ssize_t result = start_write(end, parts, size < SLEY__PIPE_SIZE ? size : SLEY__PIPE_SIZE);
    unlock(end);
    return sley__count_sent(result);
}

/* Not every write can be cancelled, so this tries for a short time only. */
void sley__pipe_end_drop_output(sley__pipe_end *end)
{
    enum { TRIES = 3 };
    end->dropped_output = true;
    for (int i = 0; i < TRIES && sley__pipe_end_is_writing(end); i++) {
        lock(end);
        end->cls->cancel_write(end);
        unlock(end);
        (void)WaitForSingleObject(end->written_event, 1);
    }
}

/* ---- Readiness ---- */

bool sley__pipe_query(const sley__pipe_end *end, sley__pipe_status *out)
{
    enum { DISCONNECTED = 1, CLOSING = 4 };
    FILE_PIPE_LOCAL_INFORMATION info;
    *out = (sley__pipe_status){0};
    sley__tls.counters.calls++;
    bool gone, known = NtQueryInformationFile(end->handle, &(IO_STATUS_BLOCK){0}, &info,
                                              sizeof info, FilePipeLocalInformation) >= 0;
    if (known) {
        gone = info.NamedPipeState == CLOSING || info.NamedPipeState == DISCONNECTED;
        out->input = end->info.readable ? info.ReadDataAvailable : 0;
        out->room = info.WriteQuotaAvailable;
    } else { /* The handle may lack the right to read attributes. */
        known = PeekNamedPipe(end->handle, NULL, 0, NULL, &out->input, NULL);
        gone = !known && sley__last_error() == -EPIPE;
    }
    out->events = out->input != 0 ? POLLIN : 0;
    if (gone)
        out->events |= end->info.readable ? POLLHUP : POLLERR;
    return known || gone;
}

static int events_now(sley__pipe_end *end, int events)
{
    int found = end->cls->state(end);
    if (events & POLLOUT && end->info.writable && !sley__pipe_end_is_writing(end))
        found |= POLLOUT;
    return found & (events | POLLERR | POLLHUP);
}

int sley__pipe_end_events(sley__pipe_end *end, int events)
{
    lock(end);
    int found = events_now(end, events);
    unlock(end);
    return found;
}

static bool wants_input(const sley__pipe_end *end, int events)
{
    return events & POLLIN && end->info.readable;
}

void sley__pipe_end_join(sley__pipe_end *end, int events)
{
    lock(end);
    end->input_polls += wants_input(end, events);
    unlock(end);
}

int sley__pipe_end_poll(sley__pipe_end *end, int events, HANDLE *signal)
{
    bool input = wants_input(end, events), room = events & POLLOUT && end->info.writable;
    *signal = input ? end->input_event : end->written_event;
    if (input == room)
        *signal = NULL;
    lock(end);
    int result = events_now(end, events);
    if (result == 0 && input)
        result = end->cls->await_input(end);
    unlock(end);
    return result;
}

void sley__pipe_end_leave(sley__pipe_end *end, int events)
{
    lock(end);
    if (wants_input(end, events) && --end->input_polls == 0)
        end->cls->stop_awaiting_input(end);
    unlock(end);
}

/* ---- Exit ---- */

static sley__pipe_end *end_at(sley__link *link)
{
    return sley__container_of(link, sley__pipe_end, link);
}

/* A reader in the process that is exiting would never make room. */
static bool is_read_here(const sley__pipe_end *writer)
{
    sley__list_for_each (link, &all_ends)
        if (writer->pipe_id != 0 && end_at(link)->pipe_id == writer->pipe_id &&
            end_at(link) != writer)
            return true;
    return false;
}

static sley__pipe_end *find_writing_end(void)
{
    sley__pipe_end *found = NULL;
    AcquireSRWLockShared(&records_lock);
    for (sley__link *link = all_ends.first; link && !found; link = link->next)
        if (sley__pipe_end_is_writing(end_at(link)) && !end_at(link)->dropped_output &&
            !is_read_here(end_at(link)))
            found = end_at(link);
    if (found)
        found->refs++;
    ReleaseSRWLockShared(&records_lock);
    return found;
}

void sley__pipe_ends_finish_writes(void)
{
    for (sley__pipe_end *end; (end = find_writing_end()); sley__pipe_end_unref(end))
        (void)WaitForSingleObject(end->written_event, INFINITE);
}
