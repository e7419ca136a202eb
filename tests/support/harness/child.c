/* Runs a function of the test program in a new process. */
#include "support/harness.h"
#include "support/harness/parts.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char child_flag[] = "--child";

bool is_child(int argc, char **argv) { return argc == 4 && strcmp(argv[1], child_flag) == 0; }

/* Addresses differ between two runs of a program, but distances between its functions do not. */
static uintptr_t origin(void) { return (uintptr_t)child_main; }

int child_main(char **argv)
{
    child_prepare_to_crash();
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    child_fn *fn = (child_fn *)(origin() + strtoumax(argv[2], NULL, 10));
    int result = fn(argv[3]);
    return failed_checks_take() > 0 ? EXIT_FAILURE : result;
}

void child_start(struct child *child, child_fn *fn, const char *arg)
{
    needs_the_real_world("process");
    char distance[32];
    (void)snprintf(distance, sizeof distance, "%" PRIuPTR, (uintptr_t)fn - origin());
    child_spawn(child, child_flag, distance, arg ? arg : "");
}

static void read_output(struct child *child)
{
    size_t used = 0;
    for (;;) {
        char chunk[1024];
        ssize_t size = uninterrupted(read(child->output_fd, chunk, sizeof chunk));
        if (size <= 0)
            return;
        size_t room = sizeof child->output - 1 - used;
        size_t kept = (size_t)size < room ? (size_t)size : room;
        memcpy(child->output + used, chunk, kept);
        used += kept;
    }
}

void child_wait(struct child *child)
{
    read_output(child);
    close(child->output_fd);
    child_reap(child);
}

void run_in_child(struct child *child, child_fn *fn, const char *arg)
{
    child_start(child, fn, arg);
    child_wait(child);
}

void assert_child_succeeds(child_fn *fn, const char *arg)
{
    struct child child;
    run_in_child(&child, fn, arg);
    if (child.exit_code != 0)
        fail_msg("the child ended with code %d, signal %d:\n%s", child.exit_code, child.signal,
                 child.output);
}
