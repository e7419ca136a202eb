/* Ends an op on its own thread, from any other. */
#ifndef SLEY_CORE_OP_COMPLETION_H
#define SLEY_CORE_OP_COMPLETION_H

#include "base/job.h"
#include "core/op/op.h"

/* Carries a result to the op's loop. It lies directly after the sley_op in the op's struct, where
 * it may share its place with what the op needs only until then. */
typedef struct sley__completion {
    sley__job job;
    ssize_t result;
} sley__completion;

#define SLEY__COMPLETION_FOLLOWS_OP(type, member) \
    _Static_assert(offsetof(type, member) == sizeof(sley_op), "a completion follows its op")

/* Queues the end of a pending op on its `loop`. The op may be gone when this returns. */
void sley__completion_send(sley__completion *completion, sley_loop *loop, ssize_t result);

#endif
