/* Makes pipes. */
#ifndef SLEY_PLATFORM_WINDOWS_IO_PIPE_H
#define SLEY_PLATFORM_WINDOWS_IO_PIPE_H

/* The `open_pipe` of the table of children. */
int sley__open_pipe_for_child(int number, int *ours, int *theirs);

#endif
