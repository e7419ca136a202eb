/* What keeps a strand on one loop. */
#ifndef SLEY_CORE_EXECUTOR_STRAND_H
#define SLEY_CORE_EXECUTOR_STRAND_H

#include <sley/loop.h>
#include <sley/strand.h>

/* For code that runs in the strand on `loop`. The strand stays there until each pin is undone. */
void sley__strand_pin(sley_strand *strand, sley_loop *loop);
void sley__strand_unpin(sley_strand *strand);

#endif
