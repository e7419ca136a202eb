/* Seeing inside a running program. docs/debugging.md has the environment settings. */
#ifndef SLEY_INSPECT_H
#define SLEY_INSPECT_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** Writes the tree of the calling thread's scopes, tasks and ops to `fd`: their names, what each
 * waits for, whether it is cancelled, and each parked task's backtrace. Like subtrees are shown
 * once, with a count. It blocks until all is written, and logs a failure.
 *
 * Thread:  any, in a task, in a callback or outside both; not in a signal handler. */
SLEY_API void sley_dump(int fd);

/** The same for every loop of the process. Each describes itself between two turns. This blocks
 * for up to a second, and reports a loop that has not answered by then as stalled. */
SLEY_API void sley_dump_process(int fd);

SLEY_END_DECLS

#endif
