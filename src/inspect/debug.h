/* What SLEY_DEBUG keeps track of: every op's life, and how deep tasks' stacks get. */
#ifndef SLEY_INSPECT_DEBUG_H
#define SLEY_INSPECT_DEBUG_H

#include "core/task/task.h"

/* Before the first record is allocated. */
void sley__op_tracker_begin(void);
void sley__op_tracker_report(void);

/* Notes the depth of the stack that `task` is on. */
void sley__depths_note(const sley__task *task);
void sley__depths_report(void);

#endif
