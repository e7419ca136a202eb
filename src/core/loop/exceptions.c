/* Keeps C++ exceptions apart between the tasks of a thread. */
#include "core/loop/exceptions.h"

/* It is not empty, so that it sends the next switch to sley__exceptions_take(). */
static sley__exceptions not_looked_up = {.uncaught = 1};

void sley__exceptions_look_again(sley_loop *loop, void *unused)
{
    (void)unused;
    loop->exceptions = &not_looked_up;
}

sley__exceptions sley__exceptions_take(sley_loop *loop)
{
    loop->exceptions = NULL; /* First, so that a runtime which is loaded meanwhile is not missed. */
    sley__exceptions *here = sley__exceptions_here(), taken = {0};
    if (here) {
        loop->exceptions = here;
        taken = *here;
        *here = (sley__exceptions){0};
    }
    return taken;
}

void sley_cpp_loaded(void *(*exceptions_of_thread)(void))
{
    if (sley__exceptions_adopt_runtime(exceptions_of_thread))
        sley__loops_each(sley__exceptions_look_again, NULL);
}
