/* The aggregator among back ends and clients of its own. */
#ifndef AGGREGATOR_DEMO_H
#define AGGREGATOR_DEMO_H

#include <sley/sley.h>

/* Prints what the clients see. Returns 0 or a negative errno: -EBADMSG for a wrong answer. */
ssize_t run_demo(sley_ns timeout);

#endif
