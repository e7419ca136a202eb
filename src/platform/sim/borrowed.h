/* The parts of the simulation's table that borrow the system's calls. */
#ifndef SLEY_PLATFORM_SIM_BORROWED_H
#define SLEY_PLATFORM_SIM_BORROWED_H

#include "platform/io/changes.h"
#include "platform/io/child.h"
#include "platform/io/descriptor.h"
#include "platform/io/file.h"

/* They are filled as the library loads, and do not change afterwards. */
extern sley__descriptors sley__sim_descriptors;
extern sley__files sley__sim_files;
extern sley__path_watches sley__sim_path_watches;
extern sley__children sley__sim_children;

#endif
