/* The mode and the size of a terminal. A simulation has no terminals, so these are the system's. */
#ifndef SLEY_PLATFORM_IO_TERMINAL_H
#define SLEY_PLATFORM_IO_TERMINAL_H

/* A terminal in raw mode, with the mode to go back to. All who hold one terminal share it. */
typedef struct sley__raw_mode sley__raw_mode;

/* The terminal is raw until every holder has left, or the process exits. Any thread may call these.
 * A failure is a negative errno, and leaves `*out` alone. */
int sley__raw_mode_enter(sley__raw_mode **out, int fd);
void sley__raw_mode_leave(sley__raw_mode *mode);

int sley__terminal_size(int fd, int *columns, int *rows);

#endif
