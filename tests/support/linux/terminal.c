/* Pseudo-terminals for tests. */
#include "support/terminal.h"

#include "support/harness.h"

#include <fcntl.h>
#include <stdlib.h>
#include <termios.h>

struct terminal terminal_open(bool raw)
{
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    struct terminal t = {.master = posix_openpt(flags)};
    char name[64] = "";
    check(unlockpt(t.master) == 0 && ptsname_r(t.master, name, sizeof name) == 0);
    t.device = open(name, flags);
    struct termios modes = {0};
    check_equal(tcgetattr(t.device, &modes), 0);
    if (raw)
        cfmakeraw(&modes);
    modes.c_lflag &= ~(tcflag_t)ECHO;
    check_equal(tcsetattr(t.device, TCSANOW, &modes), 0);
    return t;
}
