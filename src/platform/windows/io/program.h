/* Finds the file of a program that is to be run. */
#ifndef SLEY_PLATFORM_WINDOWS_IO_PROGRAM_H
#define SLEY_PLATFORM_WINDOWS_IO_PROGRAM_H

#include <stdbool.h>
#include <stddef.h>

/* Looks for `name`, and for that with ".exe": in PATH if it has no slash, and otherwise from
 * `folder`, which is absolute or NULL. Unlike Windows, it searches no other place. Stores the
 * absolute path for free(), and gives 0 or a negative errno. */
int sley__program_find(wchar_t **out, const char *name, const wchar_t *folder);

/* Whether Windows would hand the file to cmd.exe. */
bool sley__is_batch_file(const wchar_t *path);

#endif
