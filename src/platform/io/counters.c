/* What each thread counts of its dealings with the kernel. */
#include "platform/io/counters.h"

SLEY__THREAD_LOCAL sley__io_counters sley__io_counts;
