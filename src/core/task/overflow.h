/* Names the task whose stack has overflowed. */
#ifndef SLEY_CORE_TASK_OVERFLOW_H
#define SLEY_CORE_TASK_OVERFLOW_H

/* For a fault at `address`, in the signal handler. Says nothing if that is in no guard. */
void sley__overflow_report(const char *address);

#endif
