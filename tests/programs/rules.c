/* The rules that a threaded program's history must keep, in whatever order its threads ran. */
#include "program.h"

#include <errno.h>
#include <string.h>

typedef const struct node *node_ref;

/* Times count from 1, and are 0 for what did not happen. */
static struct fact {
    int time;
    ssize_t value;
} facts[MAX_NODES][HAPPENINGS];

static int when(node_ref node, enum happening what) { return facts[node->id][what].time; }
static ssize_t result_of(node_ref node) { return facts[node->id][ENDED].value; }

static bool ended_before(node_ref node, int time)
{
    return when(node, ENDED) && when(node, ENDED) < time;
}

static node_ref opened_scope(node_ref node)
{
    do
        node = node->scope;
    while (node && node->kind == ANNEX);
    return node;
}

static bool group_tells_the_truth(node_ref node)
{
    ssize_t result = result_of(node);
    int successes = 0;
    bool from_a_child = false;
    for (int i = 0; i < node->child_count; i++) {
        successes += result_of(node->children[i]) >= 0;
        from_a_child |= result_of(node->children[i]) == result;
    }
    if (node->child_count == 0)
        return result == -ECANCELED ||
               result == (node->kind == ANY_OF || node->kind == ANY_OK ? -EINVAL : 0);
    if (node->kind == ANY_OF)
        return result < 0 ? result == -ECANCELED && successes == 0 : result < node->child_count;
    if (node->kind == ANY_OK)
        return result < 0 ? from_a_child && successes == 0
                          : result < node->child_count && result_of(node->children[result]) >= 0;
    if (successes < node->child_count)
        return result < 0 && from_a_child;
    return result == (node->kind == SEQUENCE ? result_of(node->children[successes - 1]) : 0);
}

static ssize_t task_result(node_ref task)
{
    for (int i = task->child_count; i-- > 0;)
        if (task->children[i]->kind == AWAIT)
            return facts[task->children[i]->id][STEPPED].value;
    return task->value;
}

static bool tells_the_truth(node_ref node)
{
    ssize_t result = result_of(node);
    if (is_group(node))
        return group_tells_the_truth(node);
    ssize_t inner = node->kind < TASK ? result_of(operand(node)) : 0;
    switch (node->kind) {
    case TIMEOUT:
    case DEADLINE:
        return result == inner || (result == -ETIMEDOUT && inner == -ECANCELED);
    case SCOPE_OK:
        return result < 0 || result == inner;
    case THEN:
        return when(node, BEGAN) && facts[node->id][BEGAN].value == inner && result == inner;
    case TASK:
        return result == (when(node, BEGAN) ? task_result(node) : -ECANCELED);
    case LEAF:
        if (!when(node, BEGAN) || (when(node, CANCELLED) && node->habit == STOPS_WHEN_CANCELLED))
            return result == -ECANCELED;
        return result == node->value;
    case JOIN:
        return result == -ECANCELED || (ended_before(operand(node->target), when(node, ENDED)) &&
                                        result == result_of(operand(node->target)));
    default:
        return result == inner || (node->kind > TASK && result == -ECANCELED);
    }
}

/* The await, start or spawn whose op the node is part of. */
static node_ref step_of(node_ref node)
{
    while (is_op(node))
        node = node->parent;
    return node;
}

static bool waited_for_members(const struct program *program, node_ref wait)
{
    for (node_ref node = program->nodes; node < program->nodes + program->size; node++)
        if (is_member(node) && opened_scope(node) == opened_scope(wait) && when(node, STEPPED) &&
            when(node, STEPPED) < when(step_of(wait), STEPPING) &&
            !ended_before(operand(node), when(wait, ENDED)))
            return false;
    return true;
}

static const char *check_op(const struct program *program, node_ref node)
{
    for (int i = 0; i < node->child_count && is_op(node->children[i]); i++) {
        node_ref child = node->kind == ON ? operand(node) : node->children[i];
        if (!ended_before(child, when(node, ENDED)))
            return "an op ends after its children";
        if (node->kind == SEQUENCE && i > 0 && when(child, BEGAN) && child->kind != THEN &&
            !(ended_before(node->children[i - 1], when(child, BEGAN)) &&
              result_of(node->children[i - 1]) >= 0))
            return "a sequence goes on only after a success";
    }
    if (node->kind == SCOPE_WAIT && result_of(node) == 0 && !waited_for_members(program, node))
        return "a scope's wait ends after what was started before it";
    return tells_the_truth(node) ? NULL : "a result tells the truth";
}

static const char *check_callback(node_ref step, node_ref previous)
{
    node_ref caller = step->parent;
    if (!when(step, BEGAN))
        return "a callback that was accepted runs";
    if (step->kind == DEFER && caller->kind != TASK &&
        when(step, BEGAN) < when(caller->children[caller->child_count - 1], STEPPED))
        return "a deferred callback begins after its caller has returned";
    if (step->kind == POST && previous && previous->kind == POST && step->executor != OTHER &&
        previous->executor == step->executor && when(step, BEGAN) < when(previous, BEGAN))
        return "loops and strands keep each poster's order";
    return NULL;
}

static const char *check_step(node_ref step, node_ref previous)
{
    ssize_t result = facts[step->id][STEPPED].value;
    if (!when(step, STEPPED))
        return "code that has begun runs to its end";
    if (previous && facts[previous->id][STEPPING].value > facts[step->id][STEPPING].value)
        return "cancellation is a state";
    if (step->kind == AWAIT || step->kind == STOP) {
        node_ref op = operand(step->kind == STOP ? step->target : step);
        if (!ended_before(op, when(step, STEPPED)) || result != result_of(op))
            return "a wait gives its op's result";
        if (step->kind == AWAIT && facts[step->id][STEPPING].value && op->kind != THEN &&
            when(op, BEGAN))
            return "a cancelled task's await starts nothing";
        return NULL;
    }
    if (result != 0)
        return "starting and posting succeed";
    if (is_callback(step))
        return check_callback(step, previous);
    if (step->kind > SPAWN_ON)
        return NULL;
    node_ref op = operand(step), scope = is_member(step) ? opened_scope(step) : NULL;
    if (!when(op, ENDED) || (op->kind == TASK && !when(op, BEGAN)))
        return "a started op ends, and a started task runs";
    if (scope && !ended_before(op, when(scope, ENDED)))
        return "nothing outlives its scope";
    if (scope && scope->kind == SCOPE_OK && result_of(op) < 0 && result_of(op) != -ECANCELED &&
        result_of(scope) >= 0)
        return "a failure fails its sley_scope_ok";
    return NULL;
}

static const char *check_node(const struct program *program, node_ref node)
{
    const char *broken = when(node, ENDED) ? check_op(program, node) : NULL;
    node_ref previous = NULL;
    for (int i = 0; !broken && when(node, BEGAN) && i < node->child_count; i++) {
        if (!is_op(node->children[i])) {
            broken = check_step(node->children[i], previous);
            previous = node->children[i];
        }
    }
    return broken;
}

const char *broken_rule(const struct program *program, const struct history *history, int *node)
{
    memset(facts, 0, (size_t)program->size * sizeof *facts);
    for (int i = 0; i < history->length; i++) {
        const struct event *event = &history->events[i];
        *node = event->node;
        if (facts[*node][event->what].time)
            return "nothing happens twice";
        facts[*node][event->what] = (struct fact){i + 1, event->value};
    }
    *node = 1;
    if (!when(&program->nodes[1], ENDED))
        return "the program ends";
    for (; *node < program->size; ++*node) {
        const char *broken = check_node(program, &program->nodes[*node]);
        if (broken)
            return broken;
    }
    return NULL;
}
