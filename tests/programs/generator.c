/* Grows a random program from a seed. */
#include "program.h"

#include "support/harness.h"

/* Past its budget, a program only closes the nodes that are open. */
enum { MAX_DEPTH = 7, MAX_BUDGET = 120 };

struct garden {
    struct program *program;
    uint64_t random;
    int budget;
    uint64_t kinds; /* Each program leaves some out, so that the others meet more often. */
    const struct node *leaves[MAX_NODES];
    int leaf_count;
};

/* The futures in sight were spawned by earlier steps of the enclosing code, so no joins form a
 * cycle. */
struct sight {
    const struct node *spawn;
    const struct sight *earlier;
};

struct place {
    struct node *parent;
    int depth;
    enum executor executor;
    const struct node *scope;
    const struct node *opened; /* The same, but looking through sley_on. */
    bool in_body;              /* Of that scope. */
    const struct sight *futures;
};

static int below(struct garden *garden, int bound)
{
    return (int)random_below_from(&garden->random, (size_t)bound);
}

static bool exhausted(const struct garden *garden)
{
    return garden->program->size > garden->budget;
}

/* No rule says how soon a scope hears from another executor, so only threaded programs, whose
 * order is not predicted, depend on it. */
static bool fits(const struct garden *garden, enum kind kind, const struct place *place)
{
    bool reaches_scope = place->opened == place->scope || garden->program->threaded;
    switch (kind) {
    case ENVOY:
    case ANNEX:
        return false;
    case AWAIT:
        return place->parent->kind == TASK;
    case STOP:
        return place->parent->kind == TASK && place->futures;
    case JOIN:
    case CANCEL:
        return place->futures;
    case SCOPE_WAIT:
        return place->opened && place->in_body && reaches_scope;
    case SCOPE_CANCEL:
        return place->opened && reaches_scope;
    case START:
    case SPAWN:
        return reaches_scope || !place->opened || place->opened->kind != SCOPE_OK;
    case FINISH:
        return garden->leaf_count > 0 && !garden->program->threaded;
    default:
        return true;
    }
}

static enum kind choose(struct garden *garden, const struct place *place, enum kind first,
                        enum kind last)
{
    for (int tries = 0;; tries++) {
        enum kind kind = first + (unsigned)below(garden, (int)(last - first) + 1);
        if (fits(garden, kind, place) && (garden->kinds >> kind & 1 || tries > KINDS))
            return kind;
    }
}

static enum kind choose_op(struct garden *garden, const struct place *place)
{
    if (exhausted(garden) || below(garden, MAX_DEPTH) < place->depth - 1)
        return below(garden, 3) ? choose(garden, place, LEAF, SCOPE_WAIT) : LEAF;
    return below(garden, 4) ? choose(garden, place, ALL_OF, TASK) : TASK;
}

static enum kind choose_step(struct garden *garden, const struct place *place)
{
    return place->parent->kind == TASK && below(garden, 5) < 2
               ? AWAIT
               : choose(garden, place, AWAIT, FINISH);
}

static struct node *grow(struct garden *garden, enum kind kind, struct place place);

static void grow_steps(struct garden *garden, struct place place, int most)
{
    struct sight sights[MAX_CHILDREN];
    for (int i = 0; i < most && !exhausted(garden) && place.depth <= MAX_DEPTH; i++) {
        const struct node *step = grow(garden, choose_step(garden, &place), place);
        if (has_future(step)) {
            sights[i] = (struct sight){step, place.futures};
            place.futures = &sights[i];
        }
    }
}

/* A simulated clock drifts a little with each tick, so times that are counted from different
 * points fall in different quarters: equal times are then those that fire in the order set. */
static int choose_time(struct garden *garden, enum kind kind)
{
    int steps = below(garden, 4);
    switch (kind) {
    case SLEEP:
        return (steps + 1) * CLOCK_STEP;
    case DEADLINE:
        return steps * CLOCK_STEP - 2;
    case SCOPE_CANCEL:
        return steps < 2 ? 0 : (steps - 1) * CLOCK_STEP - 1;
    case SHIELD:
        return below(garden, 3) ? steps * CLOCK_STEP : NEVER;
    default:
        return kind == TIMEOUT ? steps * CLOCK_STEP : 0;
    }
}

static void furnish(struct garden *garden, struct node *node, const struct sight *futures)
{
    node->time = choose_time(garden, node->kind);
    node->value = (ssize_t)(below(garden, 3) ? 1 : -1) * (1000 + node->id);
    node->watched = is_op(node) && node->kind != ENVOY && node->kind != ANNEX &&
                    (garden->program->threaded || below(garden, 3));
    node->own_stack = node->kind == TASK && below(garden, 8) == 0;
    if (node->kind == LEAF) {
        node->habit = (enum habit)below(garden, HABITS);
        garden->leaves[garden->leaf_count++] = node;
    } else if (node->kind == FINISH) {
        node->target = garden->leaves[below(garden, garden->leaf_count)];
    } else if (futures && (node->kind == JOIN || node->kind == CANCEL || node->kind == STOP)) {
        while (futures->earlier && below(garden, 2))
            futures = futures->earlier;
        node->target = futures->spawn;
    }
}

/* Turns the place of a node into that of its children. */
static void enter(struct garden *garden, struct node *node, struct place *place)
{
    enum kind kind = node->kind;
    bool to_root = kind >= START_ON && kind <= DEFER;
    place->parent = node;
    place->depth += kind != AWAIT && kind != ENVOY && kind != ANNEX;
    if (to_root || kind == ON)
        place->executor = (enum executor)below(garden, EXECUTORS);
    if (to_root)
        place->scope = place->opened = NULL;
    if (kind == SCOPE || kind == SCOPE_OK) {
        place->scope = place->opened = node;
        place->in_body = true;
    }
    if (kind == ANNEX)
        place->scope = node;
    if (is_member(node))
        place->in_body = false;
    node->executor = place->executor;
}

static struct node *grow(struct garden *garden, enum kind kind, struct place place)
{
    int id = garden->program->size++;
    struct node *node = &garden->program->nodes[id];
    *node = (struct node){.kind = kind, .id = id, .parent = place.parent, .scope = place.scope};
    if (place.parent)
        place.parent->children[place.parent->child_count++] = node;
    furnish(garden, node, place.futures);
    enter(garden, node, &place);

    if (is_group(node)) {
        for (int left = below(garden, 32) ? 1 + below(garden, 4) : 0; left > 0; left--)
            grow(garden, choose_op(garden, &place), place);
    } else if (kind == ON || kind == ENVOY) {
        grow(garden, kind + 1, place);
    } else if (kind <= ANNEX || (kind >= AWAIT && kind <= SPAWN_ON)) {
        grow(garden, choose_op(garden, &place), place);
    }
    if (kind == TASK)
        grow_steps(garden, place, 1 + below(garden, MAX_CHILDREN));
    else if (kind == THEN || is_callback(node))
        grow_steps(garden, place, below(garden, 3));
    return node;
}

void program_generate(struct program *program, uint64_t seed, bool threaded)
{
    struct garden garden = {.program = program, .random = seed};
    garden.budget = 4 + below(&garden, MAX_BUDGET);
    for (int i = 0; i < 2; i++)
        garden.kinds |= random_below_from(&garden.random, (size_t)1 << KINDS);
    program->seed = seed;
    program->threaded = threaded;
    program->size = 0;
    grow(&garden, SPAWN_ON, (struct place){0});
}
