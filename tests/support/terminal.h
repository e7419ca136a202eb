/* Pseudo-terminals for tests. */
#ifndef SLEY_TESTS_TERMINAL_H
#define SLEY_TESTS_TERMINAL_H

#include <stdbool.h>

/* Both block, and are close-on-exec. */
struct terminal {
    int master;
    int device; /* The side that a program takes for its terminal. */
};

/* A raw one passes bytes unchanged. Any other edits lines, without echo. */
struct terminal terminal_open(bool raw);

#endif
