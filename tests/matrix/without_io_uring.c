/* Runs a command with io_uring refused, as a container would. */
#include "support/refusal.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    errno = EINVAL;
    if (argc > 1 && refuse_call(SYS_io_uring_setup, EPERM))
        execvp(argv[1], argv + 1);
    perror(argv[0]);
    return 1;
}
