/* Tells sockets, overlapped pipes and synchronous pipes apart, without blocking on the last. */
#ifndef SLEY_PLATFORM_WINDOWS_IO_HANDLE_KIND_H
#define SLEY_PLATFORM_WINDOWS_IO_HANDLE_KIND_H

#include <stdbool.h>

/* As sley__is_socket(), for a handle that was opened elsewhere. */
bool sley__is_foreign_socket(int fd);

/* False also for a pipe that has one direction, which is not asked. */
bool sley__is_overlapped_duplex(int fd);

#endif
