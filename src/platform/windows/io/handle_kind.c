/* Tells sockets, overlapped pipes and synchronous pipes apart, without blocking on the last.
 *
 * On a synchronous pipe each of these questions waits until another holder's transfer has ended.
 * Most pipes have one direction, which their rights show, so they need no question. For the rest a
 * thread of the system's pool asks. If it has begun and gives no answer for a second, the handle is
 * taken for a synchronous pipe. */
#include "platform/windows/io/handle_kind.h"

#include "platform/windows/io/descriptor.h"
#include "platform/windows/io/socket.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <winternl.h>

/* The time is counted in slices, so that a pause of the whole machine uses up only one. */
enum { SLICE_MS = 10, SLICES_TO_START = 12, SLICES_TO_ANSWER = 100 };

typedef struct question {
    bool (*ask)(int fd);
    int fd;
    HANDLE answered;
    atomic_bool yes;
    atomic_bool taken;     /* By the thread, or by the caller if the thread does not start. */
    atomic_bool abandoned; /* By one of the two. The other frees it. */
} question;

static void destroy(question *q)
{
    if (q->answered)
        CloseHandle(q->answered);
    free(q);
}

static void abandon(question *q)
{
    if (atomic_exchange(&q->abandoned, true))
        destroy(q);
}

static void CALLBACK answer(PTP_CALLBACK_INSTANCE instance, void *arg)
{
    (void)instance;
    question *q = arg;
    q->yes = !atomic_exchange(&q->taken, true) && q->ask(q->fd);
    SetEvent(q->answered);
    abandon(q);
}

static bool await_answer(const question *q, int slices)
{
    for (int i = 0; i < slices; i++)
        if (WaitForSingleObject(q->answered, SLICE_MS) != WAIT_TIMEOUT)
            return true;
    return false;
}

/* If no thread can start, as inside DllMain(), the caller has to ask. */
static bool ask_on_thread(bool (*ask)(int fd), int fd)
{
    question *q = malloc(sizeof *q);
    if (!q)
        return ask(fd);
    *q = (question){.ask = ask, .fd = fd, .answered = CreateEventW(NULL, TRUE, FALSE, NULL)};
    if (!q->answered || !TrySubmitThreadpoolCallback(answer, q, NULL)) {
        destroy(q);
        return ask(fd);
    }
    bool answered = await_answer(q, SLICES_TO_START), started = atomic_exchange(&q->taken, true);
    if (started && !answered)
        (void)await_answer(q, SLICES_TO_ANSWER);
    bool yes = started ? q->yes : ask(fd);
    abandon(q);
    return yes;
}

static bool is_duplex(int fd)
{
    return GetFileType(sley__handle_of(fd)) == FILE_TYPE_PIPE &&
           !sley__has_one_direction(sley__handle_of(fd));
}

bool sley__is_foreign_socket(int fd) { return is_duplex(fd) && ask_on_thread(sley__is_socket, fd); }

static bool is_overlapped(int fd)
{
    ULONG mode;
    return NtQueryInformationFile(sley__handle_of(fd), &(IO_STATUS_BLOCK){0}, &mode, sizeof mode,
                                  FileModeInformation) >= 0 &&
           !(mode & (FILE_SYNCHRONOUS_IO_ALERT | FILE_SYNCHRONOUS_IO_NONALERT));
}

bool sley__is_overlapped_duplex(int fd)
{
    return is_duplex(fd) && ask_on_thread(is_overlapped, fd);
}
