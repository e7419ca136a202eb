/* What a library on top of sley needs beside ops of its own and watches. */
#ifndef SLEY_LIBRARY_H
#define SLEY_LIBRARY_H

#include <sley/executor.h>

SLEY_BEGIN_DECLS

/** Sends one line to the log hook, formatted as by printf(). Control characters are escaped, a
 * very long line loses its middle, and errno is kept.
 *
 * Thread:  any. */
SLEY_API SLEY__RARE SLEY__PRINTF(1, 2) void sley_log(const char *format, ...);

/** Points out a call that is legal but probably a mistake. Under SLEY_DEBUG it logs `advice`, a
 * string literal, with a backtrace, once for each place. Otherwise it does nothing.
 *
 * Thread:  any. */
SLEY_API void sley_log_mistake(const char *advice);

/** A kind of state that each loop has one of. Its address is what identifies it. */
typedef struct sley_local_class {
    /** Of the state, in bytes. */
    size_t size;
    /** A callback with the state, as the loop closes and once its ops have ended. The state is
     * freed when it returns. It is not called at the process's exit. Optional. */
    sley_fn *close;
} sley_local_class;

/** The state of that kind on the calling thread's loop: `size` bytes, zeroed at the first call.
 *
 * Returns: the state; NULL if there is no memory.
 * Borrows: `cls` until the loop closes. */
SLEY_API void *sley_loop_local(const sley_local_class *cls);

/** A callback at a time, such as another library's timeout. It belongs to no scope and is not
 * outstanding work. It is unset when zeroed, as its callback begins, and when its loop closes.
 * While set it must not move, and belongs to the thread that set it. */
typedef struct sley_alarm {
    uint64_t opaque[12];
} sley_alarm;

/** Sets the alarm, in place of any earlier setting, to call `fn` in the loop's root scope when
 * sley_now() reaches `steady`. With 0 that is in the next tick, which costs no look at the clock.
 *
 * Returns: 0; -ENOMEM; or, logged, -EINVAL for a NULL argument and -EXDEV on another thread. */
SLEY_API int sley_alarm_set(sley_alarm *a, sley_ns steady, sley_fn *fn, void *arg);

/** Unsets the alarm: its callback is not called, even if it is due. On another thread it only logs
 * a line. NULL is ignored. */
SLEY_API void sley_alarm_clear(sley_alarm *a);

SLEY_END_DECLS

#endif
