/* Work of every kind, for a loop that another main loop drives through sley_loop_fd(). */
#ifndef SLEY_TESTS_HOSTED_H
#define SLEY_TESTS_HOSTED_H

#include "harness.h"

struct host {
    /* Runs the host's loop, which calls hosted_poll() when `fd` is readable, until `quit`. */
    void (*run)(int fd);
    /* Has the host call `fn` from a timer of its own. */
    void (*later)(unsigned ms, void (*fn)(void));
    void (*quit)(void);
};

void hosted_poll(void);

void assert_host_drives_a_conversation(const struct host *host);
void assert_host_sleeps_while_nothing_happens(const struct host *host);

#endif
