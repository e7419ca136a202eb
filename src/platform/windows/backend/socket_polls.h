/* Keeps one AFD poll under way for each socket that has requests. */
#ifndef SLEY_PLATFORM_WINDOWS_BACKEND_SOCKET_POLLS_H
#define SLEY_PLATFORM_WINDOWS_BACKEND_SOCKET_POLLS_H

#include "base/table.h"
#include "platform/io/readiness.h"
#include "platform/windows/host/handle.h"

/* What a packet in a loop's port stands for. */
enum { SLEY__PACKET_WAKE, SLEY__PACKET_TIMER, SLEY__PACKET_POLL };

/* It is ready with `port` and `requests` set, and the rest zeroed. */
typedef struct sley__socket_polls {
    HANDLE port;
    sley__readiness *requests;
    sley__table sockets; /* By descriptor, from their first request until their release. */
    sley__list changed;  /* Sockets whose poll may not cover their requests. */
    size_t under_way;    /* Polls whose packets have yet to be taken. */
    size_t widening;     /* Those of them that were cancelled to make way for a wider one. */
    HANDLE *drivers;     /* One for each range of descriptors; NULL until it is needed. */
    size_t driver_count;
} sley__socket_polls;

/* Takes a poll or a receive. Gives 0 or a negative errno: -ENOTSOCK for any other handle. */
int sley__socket_polls_add(sley__socket_polls *polls, sley__request *request);
void sley__socket_polls_release(sley__socket_polls *polls, int fd);

/* Starts the polls that are missing, and cancels those that are too narrow. */
void sley__socket_polls_update(sley__socket_polls *polls);

/* Takes a packet with SLEY__PACKET_POLL, and makes the requests due that it concerns. */
void sley__socket_polls_note(sley__socket_polls *polls, const OVERLAPPED_ENTRY *packet);

/* Closing takes two calls. Between them, take packets until no poll is under way. */
void sley__socket_polls_abandon(sley__socket_polls *polls);
void sley__socket_polls_free(sley__socket_polls *polls);

#endif
