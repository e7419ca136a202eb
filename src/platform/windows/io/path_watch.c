/* Reads the changes of one watched path with ReadDirectoryChangesW. A file is watched through its
 * directory. The reads complete in the system's thread pool, so changes are collected, in order,
 * while no op waits. Each read also signals the queue's event, which the loop sees without the
 * pool. */
#include "platform/windows/backend/handle_waits.h"
#include "platform/windows/host/text.h"
#include "platform/windows/io/change_queue.h"
#include "platform/windows/io/file.h"

#include <stdlib.h>
#include <wchar.h>

enum { BATCH_SIZE = 64 * 1024 }; /* A file server takes no more. */

typedef struct watch {
    sley__link link;
    sley__change_queue *queue;
    int number;
    uint64_t device, inode;
    bool ending;   /* It has been removed, or its queue closed. */
    bool draining; /* The read is its last, for the changes that Windows held at that time. */
    bool gone;     /* The watched file has been removed. */
    bool moving;   /* The watched file has lost its name, and the next change gives its new one. */
    uint32_t rename;
    sley__held_change *end; /* Allocated with the watch, so that its end is never lost. */
    wchar_t *directory;     /* It ends in a backslash, and has room for an entry's name. */
    wchar_t file[MAX_PATH]; /* Empty if the directory itself is watched. */
    HANDLE handle;
    PTP_IO io;
    OVERLAPPED read;
    _Alignas(DWORD) char batch[BATCH_SIZE];
} watch;

static watch *watch_at(sley__link *link) { return sley__container_of(link, watch, link); }

static void destroy(watch *w)
{
    if (w->handle)
        CloseHandle(w->handle);
    if (w->io)
        CloseThreadpoolIo(w->io);
    free(w->end);
    free(w->directory);
    free(w);
}

static void report(watch *w, sley_change change)
{
    AcquireSRWLockExclusive(&w->queue->lock);
    change.watch = w->number;
    sley__change_queue_push(w->queue, &change);
    ReleaseSRWLockExclusive(&w->queue->lock);
}

/* ---- Decoding ---- */

static const sley_change_kind kinds[] = {
    [FILE_ACTION_ADDED] = SLEY_CHANGE_CREATED,
    [FILE_ACTION_REMOVED] = SLEY_CHANGE_REMOVED,
    [FILE_ACTION_MODIFIED] = SLEY_CHANGE_MODIFIED,
    [FILE_ACTION_RENAMED_OLD_NAME] = SLEY_CHANGE_MOVED_FROM,
    [FILE_ACTION_RENAMED_NEW_NAME] = SLEY_CHANGE_MOVED_TO,
};

/* A change carries the name that was used to make it, which may be a short one of the form 8.3.
 * While the entry is there, this replaces that by the long name. Gives whether it is a directory.
 */
static bool look_up(const watch *w, wchar_t name[MAX_PATH])
{
    wchar_t *end = w->directory + wcslen(w->directory);
    wmemcpy(end, name, MAX_PATH);
    WIN32_FIND_DATAW entry;
    HANDLE search =
        FindFirstFileExW(w->directory, FindExInfoBasic, &entry, FindExSearchNameMatch, NULL, 0);
    *end = L'\0';
    if (search == INVALID_HANDLE_VALUE)
        return false;
    FindClose(search);
    wmemcpy(name, entry.cFileName, MAX_PATH);
    return entry.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY;
}

static void note_for_file(watch *w, sley_change_kind kind, const wchar_t name[MAX_PATH])
{
    if (w->moving && kind == SLEY_CHANGE_MOVED_TO)
        wmemcpy(w->file, name, MAX_PATH);
    if (w->moving || CompareStringOrdinal(name, -1, w->file, -1, TRUE) != CSTR_EQUAL) {
        w->moving = false;
        return;
    }
    w->moving = kind == SLEY_CHANGE_MOVED_FROM;
    /* A file that takes the name has replaced the watched one. */
    w->gone = !w->moving && kind != SLEY_CHANGE_MODIFIED;
    report(w, (sley_change){.kind = w->gone ? SLEY_CHANGE_REMOVED : kind});
}

static void note(watch *w, const FILE_NOTIFY_INFORMATION *entry)
{
    wchar_t name[MAX_PATH] = {0};
    size_t length = entry->FileNameLength / sizeof *name;
    if (entry->Action >= ARRAYSIZE(kinds) || !kinds[entry->Action] || length >= MAX_PATH)
        return;
    wmemcpy(name, entry->FileName, length);
    sley_change change = {.kind = kinds[entry->Action]};
    /* After a rename from "a" to "A", looking the old name up would find the new one. */
    if (change.kind != SLEY_CHANGE_MOVED_FROM)
        change.is_dir = look_up(w, name);
    if (*w->file) {
        note_for_file(w, change.kind, name);
        return;
    }
    if (change.kind == SLEY_CHANGE_MOVED_FROM)
        w->rename = ++w->queue->last_rename;
    if (change.kind == SLEY_CHANGE_MOVED_FROM || change.kind == SLEY_CHANGE_MOVED_TO)
        change.rename = w->rename;
    if (sley__narrow_into(change.name, sizeof change.name, name, wcslen(name)) < 0)
        change.kind = SLEY_CHANGE_OVERFLOW;
    report(w, change);
}

static void note_batch(watch *w)
{
    for (const char *at = w->batch; !w->gone;) {
        const FILE_NOTIFY_INFORMATION *entry = (const FILE_NOTIFY_INFORMATION *)(const void *)at;
        note(w, entry);
        if (entry->NextEntryOffset == 0)
            return;
        at += entry->NextEntryOffset;
    }
}

/* ---- Reading ---- */

/* A read ends at once if Windows holds changes. So a watch that is ending still gets those. */
static int start_read(watch *w)
{
    const DWORD wanted = FILE_NOTIFY_CHANGE_FILE_NAME | FILE_NOTIFY_CHANGE_DIR_NAME |
                         FILE_NOTIFY_CHANGE_ATTRIBUTES | FILE_NOTIFY_CHANGE_SIZE |
                         FILE_NOTIFY_CHANGE_LAST_WRITE;
    HANDLE event = sley__handle_of(w->queue->handle);
    w->read = (OVERLAPPED){.hEvent = event};
    StartThreadpoolIo(w->io);
    /* Starting a read resets its event, which may have stood for other changes. */
    sley__handle_checks_pause();
    BOOL started =
        ReadDirectoryChangesW(w->handle, w->batch, BATCH_SIZE, FALSE, wanted, NULL, &w->read, NULL);
    int status = started ? 0 : sley__last_error();
    SetEvent(event);
    sley__handle_checks_resume();
    if (!started)
        CancelThreadpoolIo(w->io);
    else if (w->ending)
        (void)CancelIoEx(w->handle, &w->read);
    return status;
}

bool sley__path_watches_have_news(const sley__change_queue *queue)
{
    sley__list_for_each (link, &queue->watches)
        if (HasOverlappedIoCompleted(&watch_at(link)->read))
            return true;
    return false;
}

static void finish(watch *w)
{
    w->end->change = (sley_change){SLEY_CHANGE_ENDED, .watch = w->number};
    sley__change_queue_push_end(w->queue, w->end);
    w->end = NULL;
    sley__list_remove(&w->queue->watches, &w->link);
    w->queue->watch_count--;
    destroy(w);
}

/* Decoding asks the file system about each entry, so it is done without the lock. */
static void CALLBACK on_read(PTP_CALLBACK_INSTANCE instance, void *arg, void *read, ULONG error,
                             ULONG_PTR size, PTP_IO io)
{
    (void)instance, (void)read, (void)io;
    watch *w = arg;
    sley__change_queue *queue = w->queue;
    int status = 0;
    if (error == ERROR_NOTIFY_ENUM_DIR || (error == 0 && size == 0))
        report(w, (sley_change){.kind = SLEY_CHANGE_OVERFLOW});
    else if (error == 0)
        note_batch(w);
    else if (error != ERROR_OPERATION_ABORTED) /* A read is also cancelled as its thread ends. */
        status = sley__errno_of(error);
    AcquireSRWLockExclusive(&queue->lock);
    bool is_last = w->gone || w->draining || queue->retired;
    w->draining = w->ending;
    if (status == 0)
        status = is_last ? -ECANCELED : start_read(w);
    if (status == -EACCES || status == -ENOENT) /* The directory is being removed. */
        sley__change_queue_push(queue, &(sley_change){SLEY_CHANGE_REMOVED, .watch = w->number});
    if (status < 0)
        finish(w);
    WakeAllConditionVariable(&queue->read_noted);
    sley__change_queue_unlock(queue);
}

/* ---- Adding and removing ---- */

/* Finds what the path leads to, and the directory through which that is watched. */
static int identify(watch *w, const char *path)
{
    wchar_t *wide;
    int status = sley__path_widen(&wide, path);
    if (status < 0)
        return status;
    int fd = sley__path_open(wide, FILE_READ_ATTRIBUTES, 0);
    free(wide);
    if (fd < 0)
        return fd;
    sley_file_info info = {0};
    status = sley__file_describe(sley__handle_of(fd), false, &info);
    if (status == 0)
        status = sley__path_of_handle(&w->directory, sley__handle_of(fd));
    sley__close_handle(fd);
    if (status < 0)
        return status;
    w->device = info.device;
    w->inode = info.inode;
    if ((info.mode & S_IFMT) != S_IFDIR) {
        wchar_t *name = wcsrchr(w->directory, L'\\') + 1;
        (void)wcsncpy(w->file, name, MAX_PATH - 1);
        *name = L'\0';
    }
    return 0;
}

/* Takes all the memory that reporting needs, apart from the queue's own. */
static int make_room(watch *w)
{
    size_t length = wcslen(w->directory);
    wchar_t *directory = realloc(w->directory, (length + 1 + MAX_PATH) * sizeof *directory);
    if (!directory)
        return -ENOMEM;
    if (directory[length - 1] != L'\\')
        wmemcpy(directory + length, L"\\", 2);
    w->directory = directory;
    w->end = malloc(sizeof *w->end);
    return w->end ? 0 : -ENOMEM;
}

static int open_directory(watch *w)
{
    HANDLE handle =
        CreateFileW(w->directory, FILE_LIST_DIRECTORY, SLEY__SHARE_ALL, NULL, OPEN_EXISTING,
                    FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OVERLAPPED, NULL);
    if (handle == INVALID_HANDLE_VALUE)
        return sley__last_error();
    w->handle = handle;
    w->io = CreateThreadpoolIo(handle, on_read, w, NULL);
    return w->io ? 0 : sley__last_error();
}

/* Under the lock. Gives the watch's number, and sets `w->number` only if the queue has taken `w`.
 */
static int join_queue(watch *w)
{
    sley__list_for_each (link, &w->queue->watches) {
        const watch *other = watch_at(link);
        if (!other->ending && other->device == w->device && other->inode == w->inode)
            return other->number;
    }
    int status = start_read(w);
    if (status < 0)
        return status;
    sley__list_push(&w->queue->watches, &w->link);
    w->queue->watch_count++;
    return w->number = ++w->queue->last_watch;
}

int sley__path_watch_add(sley__change_queue *queue, const char *path)
{
    watch *w = calloc(1, sizeof *w);
    if (!w)
        return -ENOMEM;
    w->queue = queue;
    int result = identify(w, path);
    if (result == 0)
        result = open_directory(w);
    if (result == 0)
        result = make_room(w);
    AcquireSRWLockExclusive(&queue->lock);
    if (result == 0)
        result = join_queue(w);
    bool is_taken = w->number != 0;
    ReleaseSRWLockExclusive(&queue->lock);
    if (!is_taken)
        destroy(w);
    return result;
}

static void ask_to_end(watch *w)
{
    w->ending = true;
    (void)CancelIoEx(w->handle, &w->read);
}

int sley__path_watch_remove(sley__change_queue *queue, int number)
{
    int status = -EINVAL;
    AcquireSRWLockExclusive(&queue->lock);
    sley__list_for_each (link, &queue->watches) {
        if (watch_at(link)->number == number && !watch_at(link)->ending) {
            ask_to_end(watch_at(link));
            status = 0;
        }
    }
    ReleaseSRWLockExclusive(&queue->lock);
    return status;
}

void sley__path_watches_end(sley__change_queue *queue)
{
    sley__list_for_each (link, &queue->watches)
        ask_to_end(watch_at(link));
}
