/* The mode and the size of a terminal, for a stream from sley_stream_from_fd(). Neither call waits.
 */
#ifndef SLEY_TERMINAL_H
#define SLEY_TERMINAL_H

#include <sley/stream.h>

SLEY_BEGIN_DECLS

/**
 * Turns raw mode on or off. In raw mode each key can be read at once, and is not echoed. Ctrl-C,
 * Ctrl-D and Ctrl-Z are bytes like any other. Output is not affected, so "\n" still starts a line.
 *
 * The earlier mode comes back when raw mode is turned off, when the stream has closed, and at
 * exit(); but not if a signal ends the process. Where several streams have made one terminal raw,
 * it comes back with the last of them.
 *
 * Returns: 0; -ENOTTY if the stream is no terminal; -EXDEV if it belongs to another thread's loop;
 *          otherwise a negative errno.
 * Thread:  the stream's; any while it is unbound.
 */
SLEY_API int sley_terminal_set_raw(sley_stream *s, bool raw);

/**
 * Gives the size of the terminal's window, in characters. SIGWINCH tells when it has changed.
 *
 * Returns: 0, where a size of 0 means that the terminal has not been told its own. Otherwise a
 *          negative errno, as sley_terminal_set_raw() gives, with both sizes 0.
 * Thread:  the stream's; any while it is unbound.
 */
SLEY_API int sley_terminal_size(sley_stream *s, int *columns, int *rows);

SLEY_END_DECLS

#endif
