/* What Windows' calls on handles of any kind share. */
#ifndef SLEY_PLATFORM_WINDOWS_IO_DESCRIPTOR_H
#define SLEY_PLATFORM_WINDOWS_IO_DESCRIPTOR_H

#include "platform/io/descriptor.h"
#include "platform/windows/host/error.h"
#include "platform/windows/host/handle.h"

/* Takes what a call that opens a handle has returned, and gives a descriptor or a negative errno.
 */
int sley__own_handle(HANDLE handle);

/* Closes one of sley's own that is no socket or pipe end. */
void sley__close_handle(int fd);

/* Gives the rights that a file or a pipe was opened with, such as FILE_READ_DATA; 0 if unknown. */
ACCESS_MASK sley__access_of(HANDLE handle);

/* Whether it may be read or written, but not both. A socket allows both. */
bool sley__has_one_direction(HANDLE handle);

bool sley__is_directory(HANDLE handle);

/* Whether no other handle, in any process, leads to the same object. */
bool sley__is_last_handle(int fd);

#endif
