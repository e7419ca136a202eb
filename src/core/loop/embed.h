/* Lets another main loop drive a loop, through one descriptor. */
#ifndef SLEY_CORE_LOOP_EMBED_H
#define SLEY_CORE_LOOP_EMBED_H

#include "base/compiler.h"

#include <sley/loop.h>

/* The other main loop is the host. All but sley__embed_close() need `loop->embedding`. */

/* The thread begins to run the loop, or goes back to the host. */
void sley__embed_enter(sley_loop *loop);
void sley__embed_leave(sley_loop *loop);

/* Makes the descriptor readable, from any thread. */
void sley__embed_wake(sley_loop *loop);

/* While `loop->in_host` is set, these tell the host of new work and of a new alarm. */
SLEY__COLD void sley__embed_work_added(sley_loop *loop);
SLEY__COLD void sley__embed_wake_by(sley_loop *loop, sley_ns deadline);

void sley__embed_close(sley_loop *loop);

#endif
