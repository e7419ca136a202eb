/* A fresh, empty working directory for each test, on Windows. */
#include "support/scratch.h"

#include <wchar.h>

enum { LONGEST = 2048 };

static wchar_t folder[MAX_PATH], earlier[LONGEST];

int scratch_enter(void **state)
{
    (void)state;
    static int count;
    wchar_t parent[MAX_PATH];
    check(GetTempPathW(MAX_PATH, parent) && GetCurrentDirectoryW(LONGEST, earlier));
    (void)swprintf(folder, MAX_PATH, L"%lssley-test-%lu-%llu-%d", parent, GetCurrentProcessId(),
                   GetTickCount64(), count++);
    return CreateDirectoryW(folder, NULL) && SetCurrentDirectoryW(folder) ? 0 : -1;
}

/* `path` has room for the names below it. */
static void remove_tree(wchar_t path[LONGEST]) // NOLINT(misc-no-recursion)
{
    size_t length = wcslen(path);
    WIN32_FIND_DATAW entry;
    HANDLE search = FindFirstFileW(wcscat(path, L"\\*"), &entry);
    for (BOOL more = search != INVALID_HANDLE_VALUE; more; more = FindNextFileW(search, &entry)) {
        wcscpy(path + length + 1, entry.cFileName);
        if (!(entry.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY))
            check(SetFileAttributesW(path, FILE_ATTRIBUTE_NORMAL) && DeleteFileW(path));
        else if (wcscmp(entry.cFileName, L".") != 0 && wcscmp(entry.cFileName, L"..") != 0)
            remove_tree(path);
    }
    FindClose(search);
    path[length] = L'\0';
    (void)RemoveDirectoryW(path); /* It stays while a watch that is closing still has it open. */
}

static void remove_wide_folder(const wchar_t *relative)
{
    wchar_t path[LONGEST] = L"\\\\?\\";
    check(GetFullPathNameW(relative, LONGEST / 2, path + wcslen(path), NULL));
    remove_tree(path);
}

void remove_folder(const char *path) { remove_wide_folder(wide_text(path)); }

int scratch_leave(void **state)
{
    (void)state;
    int status = SetCurrentDirectoryW(earlier) ? 0 : -1;
    remove_wide_folder(folder);
    return status;
}

mode_t kept_of(mode_t mode)
{
    if (S_ISDIR(mode))
        return 0777;
    return mode & S_IWUSR ? 0666 : 0444;
}

/* On Windows no read takes another way for being in the cache. */
void make_cold(const char *path) { (void)path; }
void stop_reading_ahead(int fd) { (void)fd; }
