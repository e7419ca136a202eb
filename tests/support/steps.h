/* Small ops and callbacks that leave words in the trace, for tests of order and cancelling. */
#ifndef SLEY_TESTS_STEPS_H
#define SLEY_TESTS_STEPS_H

#include "harness.h"

/* Ends inside its start, with `result`. */
sley_op *gives(ssize_t result);
/* Ends only when it is cancelled. */
sley_op *never(void);
/* Ends with `result` after `delay`. */
sley_op *gives_after(sley_ns delay, ssize_t result);
/* Yields again and again, until it is cancelled. */
sley_op *keeps_the_loop_awake(void);
/* Gives `result` when it is cancelled, and not before. */
sley_op *gives_once_cancelled(ssize_t result);
/* Cannot be cancelled once it has started. */
sley_op *shielded(sley_op *op);

/* A task that traces "+name", awaits op, and gives its result. At its end it traces "-name", or
 * "!name" if the result is -ECANCELED. If it never runs, op is leaked. */
sley_op *step(const char *name, sley_op *op);
/* Calls fn(arg) in a task, and gives 0. */
sley_op *calls(sley_fn *fn, void *arg);
/* Starts op in its scope, and gives 0 at once. */
sley_op *starts(sley_op *op);

/* Traces its argument, which is a string. */
void note(void *word);
/* Traces "name=result", or "name=cancelled". */
void note_result(ssize_t result, void *name);
/* Adds one to an int. */
void increment(void *counter);

sley_executor *this_executor(void);

#endif
