/* What the tool and its tests ask of Linux. */
#include "support/tool.h"

#include <limits.h>

/* To an emulator, the link itself would mean the emulator. */
const char *own_program(void)
{
    static char program[PATH_MAX];
    check(*program || readlink("/proc/self/exe", program, sizeof program - 1) > 0);
    return program;
}

char **own_arguments(char **argv) { return argv; }
char **own_environment(void) { return environ; }

bool has_children(void)
{
    return waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0;
}

void await_end_of(pid_t pid)
{
    siginfo_t info;
    check_equal(uninterrupted(waitid(pid ? P_PID : P_ALL, (id_t)pid, &info, WEXITED | WNOWAIT)), 0);
}
