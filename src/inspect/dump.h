/* Dumps one loop or all of them, on a call or on a signal. */
#ifndef SLEY_INSPECT_DUMP_H
#define SLEY_INSPECT_DUMP_H

/* Starts the thread that waits for `signo`, unless this process has it. */
void sley__dump_on_signal(int signo);

/* That thread's id, or 0. */
int sley__dump_thread(void);

#endif
