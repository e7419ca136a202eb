/* A private world of names: a hosts file, and a name server that answers only when it is told to.
 * It lives in mount and network namespaces of its own, and so in a child process. */
#ifndef SLEY_TESTS_NAMES_H
#define SLEY_TESTS_NAMES_H

#include "harness.h"

/* Runs `fn` in a child that has entered such a world, and fails the test unless it passes its
 * checks. Skips the test where the kernel allows no namespaces. */
void assert_in_private_names(void (*fn)(void), const char *hosts);

/* The same, but it also runs on the simulation. There the child has those hosts and no namespaces,
 * so `fn` must change no setting of the system's except through append_to_settings(). */
void assert_among_names(void (*fn)(void), const char *hosts);

/* The rest is for that child. */

/* Adds to a file in the child's own /etc. On the simulation it does nothing. */
void append_to_settings(const char *path, const char *line);

/* Runs the loop until the server has been asked about `count` different names in all. */
void name_server_wait_for(size_t count);
size_t name_server_names_asked(void);

enum verdict { VERDICT_LOOPBACK = 0, VERDICT_FAILURE = 2, VERDICT_NO_SUCH_NAME = 3 };
/* From now on a thread answers every question, those that are waiting too. */
void name_server_answer(enum verdict verdict);

#endif
