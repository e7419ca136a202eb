/* Gives a pipe or a console what it lacks on Windows: readiness, and transfers that do not block.
 *
 * Each that a stream or a child uses has a record, which is found by its descriptor. Windows cannot
 * tell when a pipe has room, so a write goes to a buffer in the record, and finishes in the
 * background. Until then the end is not writable. Any thread may make these calls. */
#ifndef SLEY_PLATFORM_WINDOWS_IO_PIPE_END_H
#define SLEY_PLATFORM_WINDOWS_IO_PIPE_END_H

#include "base/table.h"
#include "platform/windows/io/descriptor.h"

#include <stdatomic.h>

/* The size of a pipe that sley makes, and the most that one transfer moves. */
enum { SLEY__PIPE_SIZE = 64 * 1024 };

typedef struct sley__pipe_end sley__pipe_end;

/* A way to make transfers. Each is called with the end's lock held. */
typedef struct sley__pipe_end_class {
    size_t size; /* Of the struct that begins with the end. */
    /* Gives POLLIN if there is input, POLLHUP if the other side has gone, and so on. */
    int (*state)(sley__pipe_end *end);
    /* Has `input_event` signalled once there is input. Gives 0 or a negative errno. */
    int (*await_input)(sley__pipe_end *end);
    void (*stop_awaiting_input)(sley__pipe_end *end);
    ssize_t (*read)(sley__pipe_end *end, void *buffer, size_t capacity);
    /* Has a thread write `size` bytes of `output`, and set `written_event` once they have gone. */
    int (*start_write)(sley__pipe_end *end, DWORD size);
    /* Asks the write that is under way to end. It may miss one that is only about to begin. */
    void (*cancel_write)(sley__pipe_end *end);
    /* The owner is done. A write that is under way goes on, and holds a reference. */
    void (*close)(sley__pipe_end *end);
} sley__pipe_end_class;

struct sley__pipe_end {
    const sley__pipe_end_class *cls;
    sley__link link;   /* Among all ends. */
    sley__entry entry; /* Among those that are open, by descriptor. */
    atomic_size_t refs;
    SRWLOCK lock;
    HANDLE handle;
    sley__fd_info info;
    uint64_t pipe_id; /* The same at both ends if sley made the pipe; otherwise 0. */
    size_t input_polls;
    HANDLE input_event, written_event;
    CONDITION_VARIABLE writer_released;
    bool writer_waits;
    int output_error;           /* For every later write. */
    atomic_bool dropped_output; /* So exit does not wait for it. */
    char *output;               /* NULL until the first write. */
};

extern const sley__pipe_end_class sley__overlapped_end, sley__threaded_end;

/* Makes the record, unless `fd` has one. Gives 0 or a negative errno. */
int sley__pipe_end_adopt(int fd, const sley__fd_info *info, uint64_t pipe_id);

/* Closes `fd` if it has a record, and tells whether it had. */
bool sley__pipe_end_close(int fd);

bool sley__is_pipe_end(int fd);

/* Gives a reference, or NULL if `fd` has no record. The unref ignores NULL. */
sley__pipe_end *sley__pipe_end_find(int fd);
void sley__pipe_end_unref(sley__pipe_end *end);

/* As their namesakes in the table of pipes. */
ssize_t sley__pipe_end_read(sley__pipe_end *end, void *buffer, size_t capacity);
ssize_t sley__pipe_end_write(sley__pipe_end *end, const struct iovec parts[], size_t count);
void sley__pipe_end_drop_output(sley__pipe_end *end);

/* Gives which of `events`, POLLERR and POLLHUP hold now. */
int sley__pipe_end_events(sley__pipe_end *end, int events);

/* A poll joins, polls until that gives events or a negative errno, and leaves. With 0, `*signal` is
 * the event to wait for before the next try, or NULL if Windows has none for `events`. */
void sley__pipe_end_join(sley__pipe_end *end, int events);
int sley__pipe_end_poll(sley__pipe_end *end, int events, HANDLE *signal);
void sley__pipe_end_leave(sley__pipe_end *end, int events);

/* At exit, which would cut them short: waits for the writes that are under way. */
void sley__pipe_ends_finish_writes(void);

/* ---- For the classes ---- */

static inline bool sley__pipe_end_is_writing(const sley__pipe_end *end)
{
    return WaitForSingleObject(end->written_event, 0) == WAIT_TIMEOUT;
}

/* For `start_write`, once a thread has the write: resets `written_event`, and waits up to
 * `limit_ms` without the lock for that thread to release the writer. Gives `output_error`. */
int sley__pipe_end_hand_over(sley__pipe_end *end, DWORD limit_ms);
void sley__pipe_end_release_writer(sley__pipe_end *end);

/* With the event's lowest bit set, no packet goes to a port that another holder has joined. */
static inline OVERLAPPED sley__signalling_only(HANDLE event)
{
    return (OVERLAPPED){.hEvent = (HANDLE)((uintptr_t)event | 1)};
}

typedef struct sley__pipe_status {
    int events; /* As `state` gives them. */
    DWORD input, room;
} sley__pipe_status;

/* Asks Windows about a pipe. False if it does not tell. On a handle that is not overlapped, this
 * blocks while any holder's transfer is under way. */
bool sley__pipe_query(const sley__pipe_end *end, sley__pipe_status *out);

#endif
