/* Windows' calls on pipes and consoles. */
#include "platform/windows/io/pipe.h"

#include "platform/io/pipe.h"
#include "platform/windows/io/pipe_end.h"

#include <fcntl.h>
#include <io.h>
#include <stdio.h>

enum { READER, WRITER, NEITHER };

/* ---- Opening ---- */

/* Only a named pipe can be overlapped. With its one instance, a process that guessed the name and
 * came first would make this fail, and never get an end. */
static int open_handles(int ends[2], uint64_t id, int blocking_end)
{
    wchar_t name[80];
    LARGE_INTEGER time;
    QueryPerformanceCounter(&time);
    (void)swprintf(name, ARRAYSIZE(name), L"\\\\.\\pipe\\sley-%lx-%llx-%llx", GetCurrentProcessId(),
                   id, time.QuadPart);
    DWORD flags[] = {FILE_FLAG_OVERLAPPED, FILE_FLAG_OVERLAPPED, 0};
    flags[blocking_end] = 0;
    ends[READER] = sley__own_handle(CreateNamedPipeW(
        name, PIPE_ACCESS_INBOUND | FILE_FLAG_FIRST_PIPE_INSTANCE | flags[READER],
        PIPE_TYPE_BYTE | PIPE_REJECT_REMOTE_CLIENTS, 1, SLEY__PIPE_SIZE, SLEY__PIPE_SIZE, 0, NULL));
    if (ends[READER] < 0)
        return ends[READER];
    ends[WRITER] = sley__own_handle(CreateFileW(name, GENERIC_WRITE | FILE_READ_ATTRIBUTES, 0, NULL,
                                                OPEN_EXISTING, flags[WRITER], NULL));
    if (ends[WRITER] < 0)
        sley__close_handle(ends[READER]);
    return ends[WRITER] < 0 ? ends[WRITER] : 0;
}

static int open_ends(int ends[2], int blocking_end)
{
    static _Atomic uint64_t last_id;
    uint64_t id = ++last_id;
    int status = open_handles(ends, id, blocking_end);
    if (status < 0)
        return status;
    for (int i = READER; i <= WRITER && status == 0; i++) {
        sley__fd_info info = {SLEY__FD_PIPE, .readable = i == READER, .writable = i == WRITER};
        status = i == blocking_end ? 0 : sley__pipe_end_adopt(ends[i], &info, id);
    }
    for (int i = READER; i <= WRITER && status < 0; i++)
        sley__host_descriptors.close(ends[i]);
    return status;
}

static int open_pipe(int ends[2]) { return open_ends(ends, NEITHER); }

int sley__open_pipe_for_child(int number, int *ours, int *theirs)
{
    int ends[2], childs_end = number == 0 ? READER : WRITER;
    int status = open_ends(ends, childs_end);
    if (status == 0) {
        *theirs = ends[childs_end];
        *ours = ends[!childs_end];
    }
    return status;
}

/* Without memory for the record, each transfer gives -ENOMEM. */
static void avoid_blocking(sley__pipe *pipe, bool standard)
{
    (void)standard;
    (void)sley__pipe_end_adopt(pipe->fd, &pipe->info, 0);
}

/* ---- Standard streams ---- */

/* MinGW's import libraries lack this call. */
static bool same(int a, int b)
{
    BOOL(WINAPI * compare)
    (HANDLE, HANDLE) = (BOOL(WINAPI *)(HANDLE, HANDLE))(void (*)(void))GetProcAddress(
        GetModuleHandleW(L"kernelbase"), "CompareObjectHandles");
    return compare && compare(sley__handle_of(a), sley__handle_of(b));
}

/* The C runtime has the same handle, unless the program has replaced one of the two. */
static int redirect_to_null(int fd)
{
    HANDLE old = sley__handle_of(fd);
    int null = _wopen(L"NUL", _O_RDWR | _O_BINARY);
    if (null < 0)
        return -errno;
    int status = 0;
    if (_get_osfhandle(fd) == (intptr_t)old) {
        status = _dup2(null, fd) < 0 ? -errno : 0;
        (void)_close(null);
        null = fd;
    } else {
        CloseHandle(old);
    }
    (void)SetStdHandle(STD_INPUT_HANDLE - (DWORD)fd, (HANDLE)_get_osfhandle(null));
    return status;
}

/* ---- Transfers ---- */

static int lack_of_record(const sley__pipe *pipe) { return pipe->fd < 0 ? -EBADF : -ENOMEM; }

static ssize_t read_pipe(const sley__pipe *pipe, void *buffer, size_t capacity)
{
    sley__pipe_end *end = sley__pipe_end_find(pipe->fd);
    ssize_t result = end ? sley__pipe_end_read(end, buffer, capacity) : lack_of_record(pipe);
    sley__pipe_end_unref(end);
    return result;
}

static ssize_t write_pipe(const sley__pipe *pipe, const struct iovec parts[], size_t count)
{
    sley__pipe_end *end = sley__pipe_end_find(pipe->fd);
    ssize_t result = end ? sley__pipe_end_write(end, parts, count) : lack_of_record(pipe);
    sley__pipe_end_unref(end);
    return result;
}

static void drop_output(const sley__pipe *pipe)
{
    sley__pipe_end *end = sley__pipe_end_find(pipe->fd);
    if (end)
        sley__pipe_end_drop_output(end);
    sley__pipe_end_unref(end);
}

const sley__pipes sley__host_pipes = {
    .open = open_pipe,
    .avoid_blocking = avoid_blocking,
    .read = read_pipe,
    .write = write_pipe,
    .drop_output = drop_output,
    .same = same,
    .redirect_to_null = redirect_to_null,
};
