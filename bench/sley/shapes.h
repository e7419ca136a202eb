/* How sley's shapes are written: as steps that any style can take, or as a straight-line task. */
#ifndef SHAPES_H
#define SHAPES_H

#include "../case.h"

#include <sley/sley.h>

typedef struct actor actor;

/* Gives the actor's next op. */
typedef sley_op *step_fn(actor *a);

struct actor {
    step_fn *step;
    long turn;    /* How many ops it has ended. */
    ssize_t last; /* The result of the latest, which has succeeded. */
    long number;
    void *in, *out;
    char *buffer;
};

extern __thread long thread_number; /* From 0. */

/* Runs a copy of `a` for ever, in the given style. A plain thread runs the first one that it
 * launches, and has tasks for the rest. */
void launch(actor a);

void fail_with_result(ssize_t result) __attribute__((noreturn));

/* Takes the result of the actor's op, which must not have failed. */
static inline void end_step(actor *a, ssize_t result)
{
    a->last = result;
    a->turn++;
    if (result < 0)
        fail_with_result(result);
}

/* Only the program with coroutines.cpp has these. The second returns if the given shape has no
 * form of its own in C++. */
__attribute__((weak)) void launch_coroutine(actor *a);
__attribute__((weak)) void run_typed_shape(void);

/* Launches `count` actors, numbered from 0. */
void launch_many(step_fn *step);

/* For actors with one op to an operation. */
static inline void count_turn(const actor *a) { count_ops(a->turn > 0); }

static inline sley_executor *here(void) { return sley_loop_executor(sley_this_loop()); }

static inline bool has_style(const char *style) { return strcmp(given.style, style) == 0; }

static inline void *as_arg(long number) { return (void *)(intptr_t)number; }

sley_executor *new_pool(long threads);

/* Prints "ready". */
sley_listener *listen_for_load(void);

/* Prints "ready", and serves for ever. */
void serve_sessions(sley_serve_fn *session, void *arg);

/* The web handler of a WebSocket echo. */
struct sley_web_request;
ssize_t echo_messages(struct sley_web_request *request, void *unused);

/* 127.0.0.1 with the server's port. */
const char *server_address(void);

/* Each member but the name is optional. They are used in this order. */
typedef struct {
    const char *name;
    void (*first)(void); /* Runs before any call into sley, and in place of the rest. */
    void (*once)(void);
    void (*on_each_thread)(void);
    step_fn *one, *many; /* Launched once, or `count` times, on each thread. */
    void (*task)(void);  /* Runs in a task of its own. */
} shape;

/* One table for each file. A null name ends it. */
extern const shape flow_shapes[], timer_shapes[], sync_shapes[], thread_shapes[], stream_shapes[],
    datagram_shapes[], system_shapes[], client_shapes[], server_shapes[], example_shapes[],
    sharing_shapes[], web_shapes[], web_client_shapes[];

#endif
