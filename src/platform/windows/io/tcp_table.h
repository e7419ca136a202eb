/* What the system's table of TCP connections tells about a socket. */
#ifndef SLEY_PLATFORM_WINDOWS_IO_TCP_TABLE_H
#define SLEY_PLATFORM_WINDOWS_IO_TCP_TABLE_H

#include <stdbool.h>

/* Whether the peer has acknowledged the end of the socket's output, and so all that came before.
 * It may learn of that late, by a few times as long as the table takes to read. */
bool sley__tcp_table_shows_end_acknowledged(int fd);

/* Call this before ending the socket's output. What is known about its pair of addresses until then
 * concerns an earlier connection. */
void sley__tcp_table_forget(int fd);

#endif
