/* Reads a signal's name or number, as a person types it. */
#ifndef SLEY_PLATFORM_HOST_SIGNAL_NAME_H
#define SLEY_PLATFORM_HOST_SIGNAL_NAME_H

/* Gives a signal that a thread can wait for; or 0, with the reason in `*advice`. */
int sley__signal_parse(const char *text, const char **advice);

#endif
