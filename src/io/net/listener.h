/* A listening socket. */
#ifndef SLEY_IO_NET_LISTENER_H
#define SLEY_IO_NET_LISTENER_H

#include "io/handle/pollable.h"
#include "platform/io/socket.h"

#include <sley/tcp.h>

struct sley_listener {
    sley__pollable pollable;
    int family;
    sley__socket_file file; /* Removed by whichever thread closes the listener. */
    bool shared;            /* Other processes may accept on it too. */
    bool blocking;          /* It duplicates a standard descriptor, which keeps its flags. */
    bool caught_up;         /* The last accept had to wait, so the next probably will. */
    bool told_of_client;    /* A poll has reported a client since the last accept. */
};

#endif
