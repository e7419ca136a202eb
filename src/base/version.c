/* Tells a program which library it has loaded. */
#include <sley/base.h>

const char *sley_version(void) { return SLEY_VERSION; }
