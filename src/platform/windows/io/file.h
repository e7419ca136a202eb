/* The parts of Windows' file calls that have files of their own. They block, and a failure is a
 * negative errno. */
#ifndef SLEY_PLATFORM_WINDOWS_IO_FILE_H
#define SLEY_PLATFORM_WINDOWS_IO_FILE_H

#include "platform/io/file.h"
#include "platform/windows/io/path.h"

/* ---- file_info.c ---- */

/* With `as_link`, the handle was opened without following a link. */
int sley__file_describe(HANDLE handle, bool as_link, sley_file_info *out);
int sley__file_set_mode(HANDLE handle, mode_t mode);
int sley__file_set_times(HANDLE handle, const sley__file_times *times);

/* Gives S_IFLNK, S_IFDIR or S_IFREG. `tag` is that of a reparse point. */
mode_t sley__file_type(DWORD attributes, DWORD tag);

/* ---- directory.c ---- */

ssize_t sley__directory_list(sley_dir_entry **out, const wchar_t *path);
int sley__path_remove(const wchar_t *path);
int sley__path_rename(const wchar_t *from, const wchar_t *to);

/* ---- link.c ---- */

int sley__path_make_symlink(const char *target, const wchar_t *path);
int sley__link_read(char **out, HANDLE link);

/* ---- temporary.c ---- */

/* Makes a call with SLEY__FILE_OPEN_TEMP or SLEY__FILE_MAKE_TEMP_DIR. */
ssize_t sley__make_temporary(const sley__file_call *call);

#endif
