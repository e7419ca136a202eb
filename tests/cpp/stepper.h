/* Coroutines of C++ for tests that are written in C. Without a C++ compiler there are none. */
#ifndef SLEY_TESTS_CPP_STEPPER_H
#define SLEY_TESTS_CPP_STEPPER_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/* Is shown the result of the last await, and gives the op to await next. To end the coroutine it
 * gives NULL, and leaves the coroutine's own result in `*result`. */
typedef sley_op *step_fn(ssize_t *result, void *arg);

#if defined(SLEY_TEST_COROUTINES) || defined(__cplusplus)
enum { HAS_COROUTINES = 1 };

/* A coroutine that awaits each op that `step` gives. */
sley_op *stepping_coroutine(step_fn *step, void *arg);

/* A coroutine that awaits `op` from a second coroutine, and yields its result. With `cancelled` it
 * first cancels its scope. */
sley_op *in_coroutine(sley_op *op, bool cancelled);
#else
enum { HAS_COROUTINES = 0 };
#define stepping_coroutine(step, arg) ((void)(step), (void)(arg), (sley_op *)NULL)
#define in_coroutine(op, cancelled) ((void)(op), (sley_op *)NULL)
#endif

SLEY_END_DECLS

#endif
