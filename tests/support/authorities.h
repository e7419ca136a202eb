/* Changes which certificate authorities a test finds that the system trusts. The machine's own stay
 * as they are: Linux gets an environment variable, and Windows a change to Wine's own store. */
#ifndef SLEY_TESTS_AUTHORITIES_H
#define SLEY_TESTS_AUTHORITIES_H

#include "harness.h"

enum standing { AUTHORITY_TRUSTED, AUTHORITY_FOR_CODE_ONLY, AUTHORITY_BANNED, AUTHORITY_UNKNOWN };

/* For the authority in a PEM file. A test must leave it unknown. */
void set_standing(const char *path, enum standing standing);

#endif
