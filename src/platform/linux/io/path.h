/* The calls that give a path. They block.
 *
 * Each stores a string for free() in `*out`, which a failure leaves alone. */
#ifndef SLEY_PLATFORM_LINUX_IO_PATH_H
#define SLEY_PLATFORM_LINUX_IO_PATH_H

#include <sys/types.h>

/* These give the string's length. A NULL `folder` is the system's folder for temporary files. */
ssize_t sley__path_read_link(char **out, const char *path);
ssize_t sley__path_real(char **out, const char *path);
ssize_t sley__path_make_temp_dir(char **out, const char *folder, const char *prefix);

/* Gives the descriptor of a new file. */
int sley__path_open_temp(char **out, const char *folder, const char *prefix);

#endif
