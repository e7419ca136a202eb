/* How a peer in C or C++ lists its shapes. */
#ifndef PEER_H
#define PEER_H

#include "../case.h"

typedef struct {
    const char *name;
    void (*run)(void);
    long count, size;        /* The only values that it can run, or 0 for any. */
    long threads;            /* How many it uses, or 0 for one. */
    void (*serve)(int port); /* In place of `run`. */
} peer_shape;

/* Runs the shape that fits the given case, and returns if none does. A null name ends `shapes`. */
static inline void run_from(const peer_shape *shapes)
{
    for (const peer_shape *s = shapes; s->name; s++) {
        if (strcmp(s->name, given.shape) != 0 || (s->count && s->count != given.count) ||
            (s->size && s->size != given.size) || (s->threads ? s->threads : 1) != given.threads)
            continue;
        if (s->run)
            s->run();
        else
            s->serve(server_port());
        _exit(1); /* Only the meter may end a run. */
    }
}

#endif
