/* The parts of Windows' table of I/O calls that no simulation borrows. */
#ifndef SLEY_PLATFORM_WINDOWS_IO_TABLE_H
#define SLEY_PLATFORM_WINDOWS_IO_TABLE_H

#include "platform/io/backend.h"
#include "platform/io/datagram.h"
#include "platform/io/names.h"
#include "platform/io/socket.h"

extern const sley__backends sley__windows_backends;
extern const sley__sockets sley__windows_sockets;
extern const sley__datagrams sley__windows_datagrams;
extern const sley__names sley__windows_names;

#endif
