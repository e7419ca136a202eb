/* Prints a program and its events, for whoever has to understand a failure. */
#include "program.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const kinds[KINDS] = {
    "all_of", "any_of", "all_ok",       "any_ok",   "sequence", "timeout",    "deadline",
    "shield", "scope",  "scope_ok",     "then",     "on",       "(envoy)",    "(annex)",
    "task",   "leaf",   "sleep",        "yield",    "join",     "scope_wait", "await",
    "start",  "spawn",  "start_on",     "spawn_on", "post",     "dispatch",   "defer",
    "cancel", "stop",   "scope_cancel", "finish"};
static const char *const habits[HABITS] = {"at once", "stops when cancelled", "ends when cancelled",
                                           "ignores cancel"};
static const char *const executors[EXECUTORS] = {"loop", "strand", "nested strand", "other"};
static const char *const happenings[HAPPENINGS] = {"began", "cancelled", "ended", "stepping",
                                                   "stepped"};

static void print_node(const struct node *node, int depth)
{
    printf("%3d %*s%s", node->id, 2 * depth, "", kinds[node->kind]);
    if (node->kind == LEAF)
        printf(" %zd, %s", node->value, habits[node->habit]);
    if (node->target)
        printf(" %d", node->target->id);
    if (node->time)
        printf(", time %d", node->time);
    if (!node->parent || node->executor != node->parent->executor)
        printf(", to %s", executors[node->executor]);
    printf("%s%s\n",
           node->stackless   ? ", coroutine"
           : node->own_stack ? ", own stack"
                             : "",
           node->watched ? " *" : "");
    for (int i = 0; i < node->child_count; i++)
        print_node(node->children[i], depth + 1);
}

void program_print(const struct program *program)
{
    printf("program %" PRIu64 "; the ends of ops with a * are events\n", program->seed);
    print_node(program->nodes, 0);
}

void history_print(const char *title, const struct history *history)
{
    printf("%s:", title);
    for (const struct event *e = history->events; e < history->events + history->length; e++)
        printf(" %d %s %zd;", e->node, happenings[e->what], e->value);
    printf("\n");
}
