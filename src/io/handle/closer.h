/* Makes the closes that can take long on threads of their own, so that no loop waits for them. */
#ifndef SLEY_IO_HANDLE_CLOSER_H
#define SLEY_IO_HANDLE_CLOSER_H

#include "sync/blocking.h"

extern sley__blocking_pool sley__closer_pool;

/* Has `close_fn` called with `fd`. From any thread, whose loop counts that as outstanding work.
 * With no memory or no thread to be had, and at exit, the call is made in place. */
void sley__close_in_background(void (*close_fn)(int fd), int fd);

/* Closes a file, and logs a failure. A thread that has a loop does that in the background if the
 * file has been `written`, since the close can write it out, or removed, since the close frees its
 * blocks. */
void sley__close_file(int fd, bool written);

/* For a call that has failed for want of something that a close would give back. Blocks until the
 * closes that were in the background at its start have ended. */
void sley__await_background_closes(void);

#endif
