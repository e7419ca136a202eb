/* Runs a script on the Linux machine that the tests are on, also from a test under Wine. */
#ifndef SLEY_TESTS_SCRIPT_H
#define SLEY_TESTS_SCRIPT_H

#include "harness.h"

/* Makes an empty folder whose path means the same to the test and to a script. */
void script_make_folder(char *path, size_t size);

/* Starts the program at `path` in `folder`, with its output in the file `log` there, and gives a
 * number above 0 for it. `second` may be NULL. It is killed when the test ends, by a crash too. */
int script_start(const char *folder, const char *path, const char *first, const char *second);

enum script_signal { SCRIPT_KILL, SCRIPT_QUIT, SCRIPT_STOP, SCRIPT_CONTINUE };
void script_signal(int script, enum script_signal which);

/* A script is gone once this has given true, or script_wait() has returned. */
bool script_has_ended(int script);
/* Gives 0 if it has succeeded. */
int script_wait(int script);

#endif
