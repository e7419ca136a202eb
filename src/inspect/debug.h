/* What SLEY_DEBUG keeps track of: every op's life, and how deep tasks' stacks get. */
#ifndef SLEY_INSPECT_DEBUG_H
#define SLEY_INSPECT_DEBUG_H

#include "core/task/task.h"
#include "inspect/text.h"

enum { SLEY__ORIGIN_FRAMES = 3 };

/* The calls in which an op was made, innermost first. */
typedef struct sley__origin {
    uintptr_t frames[SLEY__ORIGIN_FRAMES];
} sley__origin;

/* Adds a line for each call. */
void sley__text_add_origin(sley__text *text, const sley__origin *origin);

/* Before the first record is allocated. */
void sley__op_tracker_begin(void);
void sley__op_tracker_report(void);
const sley__origin *sley__op_tracker_origin(sley_op *op);

/* Notes the depth of the stack that `task` is on. */
void sley__depths_note(const sley__task *task);
void sley__depths_report(void);

#endif
