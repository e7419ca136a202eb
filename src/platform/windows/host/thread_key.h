/* What a thread of sley's does with its keys as it ends. */
#ifndef SLEY_PLATFORM_WINDOWS_HOST_THREAD_KEY_H
#define SLEY_PLATFORM_WINDOWS_HOST_THREAD_KEY_H

/* Calls `at_thread_end` for each key that holds a pointer. Windows would have that done later, but
 * perhaps under a lock that keeps other threads from starting and ending. */
void sley__thread_keys_finish(void);

#endif
