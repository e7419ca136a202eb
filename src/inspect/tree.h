/* Describes a loop's tree of scopes, tasks and ops. */
#ifndef SLEY_INSPECT_TREE_H
#define SLEY_INSPECT_TREE_H

#include "inspect/text.h"

/* On the loop's own thread. */
void sley__tree_describe(sley__text *text, sley_loop *loop);

#endif
