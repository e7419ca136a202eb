/* A random program, and the trace of events that running one leaves. */
#ifndef SLEY_TESTS_PROGRAM_H
#define SLEY_TESTS_PROGRAM_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum { MAX_NODES = 256, MAX_CHILDREN = 5, MAX_EVENTS = 8 * MAX_NODES };

/* Times are in quarters of the step by which a driver moves the clock. */
enum { CLOCK_STEP = 4, NEVER = INT32_MAX };

enum kind {
    /* Ops of any number of ops. */
    ALL_OF,
    ANY_OF,
    ALL_OK,
    ANY_OK,
    SEQUENCE,
    /* Ops of one op. The steps of a handler follow its op. */
    TIMEOUT,
    DEADLINE,
    SHIELD,
    SCOPE,
    SCOPE_OK,
    THEN,
    ON,
    /* The rest of a sley_on, between it and its op: what stands for the other executor's part in
     * the caller's scope, and what stands for that scope there. */
    ENVOY,
    ANNEX,
    /* An op of steps. */
    TASK,
    /* Ops of nothing. */
    LEAF,
    SLEEP,
    YIELD,
    JOIN,
    SCOPE_WAIT,
    /* Steps that run an op. */
    AWAIT,
    START,
    SPAWN,
    START_ON,
    SPAWN_ON,
    /* Steps that run a callback of steps. */
    POST,
    DISPATCH,
    DEFER,
    /* Other steps. */
    CANCEL,
    STOP,
    SCOPE_CANCEL,
    FINISH,
    KINDS,
};

/* A leaf that has to wait ends when it is finished, if not before. */
enum habit { AT_ONCE, STOPS_WHEN_CANCELLED, ENDS_WHEN_CANCELLED, IGNORES_CANCEL, HABITS };

/* On one thread, OTHER is a second strand. With threads it is a pool, which STRAND runs on. */
enum executor { LOOP, STRAND, NESTED_STRAND, OTHER, EXECUTORS };

struct node {
    enum kind kind;
    int id; /* Its place in the program. Parents come first. */
    const struct node *parent, *children[MAX_CHILDREN];
    int child_count;
    const struct node *scope; /* The innermost around it, or NULL for an executor's root scope. */
    enum executor executor;   /* Where its children run. */

    const struct node *target; /* The spawn or leaf that it acts on. */
    enum habit habit;
    int time;
    ssize_t value;  /* A leaf's result, or a task's unless it awaits. No errno is one. */
    bool own_stack; /* A task that asks for a size. */
    bool stackless; /* Such a task that is run as a coroutine, which must change nothing. */
    bool watched;   /* Its end is an event. Watching takes wrappers, so some ops go bare. */
};

/* Its first node is a SPAWN_ON. */
struct program {
    uint64_t seed;
    bool threaded;
    int size;
    struct node nodes[MAX_NODES];
};

static inline bool is_op(const struct node *node) { return node->kind < AWAIT; }
static inline bool is_group(const struct node *node) { return node->kind <= SEQUENCE; }
static inline bool is_callback(const struct node *n) { return n->kind >= POST && n->kind <= DEFER; }
static inline bool is_member(const struct node *n) { return n->kind == START || n->kind == SPAWN; }
static inline bool has_future(const struct node *n)
{
    return n->kind == SPAWN || n->kind == SPAWN_ON;
}

/* The op that a step or a one-child op runs. */
static inline const struct node *operand(const struct node *node)
{
    return node->kind == ON ? node->children[0]->children[0]->children[0] : node->children[0];
}

/* A threaded program ends by itself. Any other needs its leaves finished and its clock moved. */
void program_generate(struct program *program, uint64_t seed, bool threaded);

enum happening {
    BEGAN,     /* A leaf, task or callback; or a handler, with the result that it was given. */
    CANCELLED, /* A leaf. */
    ENDED,     /* An op, started or not, with its result. */
    STEPPING,  /* With what sley_cancelled() says. */
    STEPPED,   /* With the step's result. */
    HAPPENINGS,
};

struct event {
    enum happening what;
    int node;
    ssize_t value;
};

struct history {
    atomic_int length;
    struct event events[MAX_EVENTS];
};

/* Relaxed, so that recording does not order threads and hide a race from ThreadSanitizer. */
static inline void history_add(struct history *history, enum happening what,
                               const struct node *node, ssize_t value)
{
    int at = atomic_fetch_add_explicit(&history->length, 1, memory_order_relaxed);
    history->events[at] = (struct event){what, node->id, value};
}

void program_print(const struct program *program);
void history_print(const char *title, const struct history *history);

/* Checks the rules that hold in whatever order threads run. Gives the first that is broken, and
 * the node that breaks it, or NULL. */
const char *broken_rule(const struct program *program, const struct history *history, int *node);

#endif
