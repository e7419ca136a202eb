/* Lets another main loop drive a loop, through one descriptor. */
#ifndef SLEY_CORE_LOOP_EMBED_H
#define SLEY_CORE_LOOP_EMBED_H

#include "base/compiler.h"

#include <sley/loop.h>

/* All but the last are for a loop that has `embedding`. */

/* The thread begins to run the loop, or goes back to the host. */
void sley__embed_enter(sley_loop *loop);
void sley__embed_leave(sley_loop *loop);

/* Makes the descriptor readable, from any thread. */
void sley__embed_wake(sley_loop *loop);

/* While the loop is `watched`: its own thread has given it work, or an alarm. */
SLEY__COLD void sley__embed_stir(sley_loop *loop);
SLEY__COLD void sley__embed_wake_by(sley_loop *loop, sley_ns deadline);

void sley__embed_close(sley_loop *loop);

#endif
