/* The aggregator example's server, unchanged, on a bad simulated network. */
#ifndef SLEY_TESTS_AGGREGATOR_TRIAL_H
#define SLEY_TESTS_AGGREGATOR_TRIAL_H

#include <sley/sley.h>

enum { TRIAL_REQUESTS = 100 };

/* Sums over the seeds. */
struct trial_counts {
    long answers, repeats, timeouts;
};

/* For sley_sim_search(), with a struct trial_counts. Every link loses, repeats and reorders 10% of
 * its datagrams, and the client asks again until each request has its full answer. Gives -EBADMSG
 * for a wrong answer, and -ETIME for a timeout that came early. */
ssize_t aggregator_trial(void *counts);

#endif
