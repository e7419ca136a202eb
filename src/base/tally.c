/* What each thread counts of its dealings with the kernel. */
#include "base/tally.h"

SLEY__THREAD_LOCAL sley__tallies sley__tally;
