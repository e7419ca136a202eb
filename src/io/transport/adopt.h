/* Makes streams of descriptors that are already open. */
#ifndef SLEY_IO_TRANSPORT_ADOPT_H
#define SLEY_IO_TRANSPORT_ADOPT_H

#include <sley/stream.h>

/* Logs why `call` refuses `fd`, and returns `error`. */
int sley__adopt_refuse(const char *call, int fd, int error, const char *why);

/* Returns 0 if `fd` is a stream socket that is `listening`, or is not. Otherwise it logs why `call`
 * refuses `fd`, and returns a negative errno. */
int sley__adopt_check_socket(const char *call, int fd, bool listening);

#endif
