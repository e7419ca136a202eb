/* It must compile: all of windows.h, with its macros and Winsock 1, comes before sley's headers. */
#undef NOGDI
#undef NOUSER
#include <windows.h>

#include <sley/sley.h>

const sley_multicast_options options = {.device = "Ethernet"};
