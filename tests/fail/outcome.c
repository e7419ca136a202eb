/* Records how a run of a scenario went. */
#include "sweep.h"

#include <stdatomic.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct outcome outcome;
static _Atomic sley_ns limit;

void outcome_begin(sley_ns patience)
{
    limit = patience;
    outcome = (struct outcome){0};
}

struct outcome outcome_take(void) { return outcome; }

bool in_trial(void) { return limit != 0; }

bool ok_at(ssize_t result, const char *file, int line)
{
    pthread_mutex_lock(&mutex);
    if (result < 0 && (outcome.error == 0 || outcome.error == -ECANCELED))
        outcome = (struct outcome){result, file, line};
    pthread_mutex_unlock(&mutex);
    return result >= 0;
}

bool is_at(ssize_t result, ssize_t expected, const char *file, int line)
{
    return result == expected ||
           (ok_at(result, file, line) && check_equal_at(result, expected, "it", file, line));
}

sley_op *unless_starved(sley_op *op) { return limit ? sley_timeout(limit, op) : op; }
