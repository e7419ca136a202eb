/* Says why another thread's loop does not answer. */
#ifndef SLEY_INSPECT_STALL_H
#define SLEY_INSPECT_STALL_H

#include "inspect/text.h"

/* Adds a clause that can follow "since". The caller has a reference to `loop`. */
void sley__stall_describe(sley__text *text, const sley_loop *loop);

#endif
