/* Brings in the types that differ between hosts. This is the one place that asks which it is. */
#ifndef SLEY_PLATFORM_HOST_TYPES_H
#define SLEY_PLATFORM_HOST_TYPES_H

#ifdef _WIN32
#include "platform/windows/host/types.h"
#else
#include "platform/linux/host/types.h"
#endif

#endif
