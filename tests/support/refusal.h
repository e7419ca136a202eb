/* Makes a system call fail, as containers and hardened hosts do. */
#ifndef SLEY_TESTS_REFUSAL_H
#define SLEY_TESTS_REFUSAL_H

#include <stdbool.h>
#include <sys/syscall.h>

/* For good, in this thread and all that it starts. False where there is no seccomp. */
bool refuse_call(unsigned number, int error);

#endif
