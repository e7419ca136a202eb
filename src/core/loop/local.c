/* The state that libraries keep on a loop. */
#include "core/loop/local.h"

#include "core/loop/turn.h"

#include <sley/library.h>

#include <stdlib.h>

typedef struct local {
    sley__link link;
    const sley_local_class *cls;
    max_align_t state[];
} local;

void *sley_loop_local(const sley_local_class *cls)
{
    sley_loop *loop = sley__loop_get();
    if (!loop || !cls || cls->size > PTRDIFF_MAX - sizeof(local))
        return NULL;
    sley__list_for_each (link, &loop->locals.states) {
        local *known = sley__container_of(link, local, link);
        if (known->cls == cls)
            return known->state;
    }
    local *made = calloc(1, sizeof *made + cls->size);
    if (!made)
        return NULL;
    made->cls = cls;
    sley__list_push_front(&loop->locals.states, &made->link);
    return made->state;
}

void sley__locals_close_states(sley_loop *loop)
{
    sley__list *states = &loop->locals.states;
    while (!sley__list_empty(states)) {
        local *closing = sley__container_of(states->first, local, link);
        sley__call call;
        sley__call_enter(&call, loop, &loop->root);
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): removing the first member moves `first` on.
        if (closing->cls->close)
            closing->cls->close(closing->state);
        sley__call_leave(&call, loop);
        sley__list_remove(states, &closing->link);
        free(closing);
    }
}
