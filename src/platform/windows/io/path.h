/* Turns users' paths into those of Windows' wide calls, and opens them. */
#ifndef SLEY_PLATFORM_WINDOWS_IO_PATH_H
#define SLEY_PLATFORM_WINDOWS_IO_PATH_H

#include "platform/windows/io/descriptor.h"

/* Whoever has a file open, others may read, write, rename and remove it, as on other systems. */
enum { SLEY__SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE };

/* Stores the absolute path for free(), in a form that may be longer than MAX_PATH. Gives 0 or a
 * negative errno, which leaves `*out` alone. */
int sley__path_widen(wchar_t **out, const char *path);

/* The same for a path that is wide already. */
int sley__path_absolute(wchar_t **out, const wchar_t *path);

/* Stores the path for free(), without the prefix of a long one, which it overwrites. Gives its
 * length or a negative errno. */
int sley__path_narrow(char **out, wchar_t *path, size_t length);

/* The last error, of a call on `path`. Windows does not tell a parent that is missing from one that
 * is a file, so this looks. */
int sley__path_error(const wchar_t *path);

/* Opens a file or a directory that is there. Gives a descriptor or a negative errno. */
int sley__path_open(const wchar_t *path, DWORD access, DWORD flags);

/* Stores the real path of an open file, for free(). Gives its length or a negative errno. */
int sley__path_of_handle(wchar_t **out, HANDLE handle);

#endif
