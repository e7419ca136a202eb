/* Reaps the children that have been abandoned. */
#ifndef SLEY_PLATFORM_LINUX_IO_REAPER_H
#define SLEY_PLATFORM_LINUX_IO_REAPER_H

#include "platform/io/child.h"

/* The `abandon` of sley__children. */
void sley__reaper_adopt(sley__child *child);

/* Starts the reaper's thread, if it is needed and could not be started earlier. */
void sley__reaper_resume(void);

#endif
