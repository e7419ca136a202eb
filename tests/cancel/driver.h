/* Cancels an op in every way and at every point, and has its row audit what came of it.
 *
 * A trial is: open, make, then release and the cancel in some order, then audit. One more trial
 * checks that the op does not starve: released and named first, it wins against a ready rival. */
#ifndef SLEY_TESTS_CANCEL_DRIVER_H
#define SLEY_TESTS_CANCEL_DRIVER_H

#include "support/harness.h"

#include <string.h>

enum trait {
    EXCLUSIVE = 1 << 0,  /* It takes no effect as a loser of sley_any_of(). */
    ANY_THREAD = 1 << 1, /* It is also run on a pool. */
    REAL = 1 << 2,       /* It does not exist in a simulation. */
    EDGE = 1 << 3,       /* It misses a release that comes before it starts. */
    STUBBORN = 1 << 4,   /* Cancelled, it or the loop may still wait for the release. */
    LOOSE = 1 << 5,      /* Cancelled with no release, it may give another result. */
    ENDLESS = 1 << 6,    /* Only a cancel ends it. */
    LINGERS = 1 << 7,    /* Its loop cannot close before the release, which then comes first. */
    STARTS = 1 << 8,     /* It starts even if it is cancelled already. */
    WORKS = 1 << 9,      /* It waits for work that its start sets off, so it is never ready. */
};

struct row {
    const char *name;
    /* Sets the scene. */
    void (*open)(void);
    sley_op *(*make)(void);
    /* Lets the op end, without awaiting. Once in each trial. NULL if the op needs no help. */
    void (*release)(void);
    /* Checks that the op took effect just as `result` says, uses the scene again, and clears it. */
    void (*audit)(ssize_t result);
    unsigned traits;
    /* A slow row runs one in so many trials, drawn by seed, unless SLEY_TEST_EVERY_POINT is set. */
    size_t one_in;
    /* A task that starts right after the op, to queue behind it. */
    sley_task_fn *follower;
    int (*pair)(sley_stream **writer, sley_stream **reader);
};

/* check_api.py looks for the constructor's name here. */
#define ROW(constructor, scene, ...)            \
    {                                           \
        .name = #constructor scene, __VA_ARGS__ \
    }

/* Defines the op maker `name`. */
#define MAKER(name, op) \
    static sley_op *name(void) { return op; }

/* Defines main. The fixtures run around each row, and may be NULL. */
#define RUN_ROWS(rows, set_up, tear_down)                                     \
    int main(int argc, char **argv)                                           \
    {                                                                         \
        return run_rows(rows, COUNT_OF(rows), set_up, tear_down, argc, argv); \
    }
int run_rows(const struct row rows[], size_t n, CMFixtureFunction before, CMFixtureFunction after,
             int argc, char **argv);

extern const struct row *this_row;

/* Gives a copy for the op to borrow. The moment the op is gone, it is copied back, overwritten
 * and freed. */
void *lend(void *home, size_t size);
#define LEND(variable) lend(&(variable), sizeof(variable))
/* The same for bytes that the op only reads. */
const void *lend_bytes(const void *bytes, size_t size);

/* Another thread's loop, which outlives the trial's. */
sley_pool *other_pool(void);
sley_executor *elsewhere(void);

/* Whether this trial has closed the loop, and with it cancelled the scene's own ops. */
bool loop_was_closed(void);
/* Waits for the row's follower, and gives its result. */
ssize_t join_follower(void);
/* Checks that `result` is -ECANCELED or `success`, and tells whether it is the latter. */
#define took_effect(result, success) ((result) != -ECANCELED && check_equal(result, success))

#endif
