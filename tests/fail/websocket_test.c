/* Faults in WebSocket, with sley at both ends. */
#include "sweep.h"

#include <sley/websocket.h>

#include <string.h>

static ssize_t echo(sley_ws *ws, void *unused)
{
    (void)unused;
    sley_ws_message m;
    ssize_t result;
    while ((result = sley_await(sley_ws_receive(ws, &m))) > 0)
        if ((result = sley_await(sley_ws_send(ws, m.kind, m.data, m.size))) < 0)
            break;
    return result;
}

static ssize_t upgrade(sley_web_request *request, void *unused)
{
    return sley_await(sley_ws_serve(request, echo, unused, NULL));
}

/* A fault at the server's end reaches the client as a close. The last send waits for room. */
static bool exchange(sley_ws *ws)
{
    static const size_t sizes[] = {10, 2000, KIB(70), 1};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (!succeeds(sley_ws_send(ws, SLEY_WS_BINARY, traffic_at(i), sizes[i])))
            return false;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        sley_ws_message m;
        ssize_t result = sley_await(sley_ws_receive(ws, &m));
        if (!ok(result == 0 ? -EPIPE : result))
            return false;
        check(m.size == sizes[i] && memcmp(m.data, traffic_at(i), m.size) == 0);
    }
    return true;
}

static ssize_t visit(void *address)
{
    sley_ws *ws = NULL;
    if (succeeds(unless_starved(sley_ws_connect(&ws, address, NULL, NULL))) && exchange(ws) &&
        succeeds(sley_ws_shutdown(ws, SLEY_WS_NORMAL, NULL)))
        succeeds(sley_ws_ended(ws));
    sley_ws_close(ws);
    return 0;
}

static void conversation(void)
{
    sley_listener *listener = NULL;
    char address[SLEY_ADDR_TEXT];
    ssize_t served = 0, visited = 0;
    if (listen_anywhere(&listener, address) &&
        succeeds(sley_any_of(sley_into(&served, sley_web_serve(listener, upgrade, NULL, NULL)),
                             sley_into(&visited, sley_task(visit, address)))))
        ok(served == -ECANCELED ? visited : served);
    sley_listener_close(listener);
}

SWEEP(SCENARIO(conversation, .also = {EPROTO, ECONNABORTED}))
