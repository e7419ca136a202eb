/* Bare libpq: a connection for each caller, on epoll. */
#include "peer.h"

#include <postgresql/libpq-fe.h>
#include <sys/epoll.h>

static void send_query(PGconn *connection)
{
    char size[24];
    snprintf(size, sizeof size, "%ld", given.size);
    const char *values[] = {size};
    CHECK(PQsendQueryParams(connection, PG_STATEMENT, 1, NULL, values, NULL, NULL, 0));
}

static void take_input(PGconn *connection)
{
    CHECK(PQconsumeInput(connection));
    while (!PQisBusy(connection)) {
        PGresult *result = PQgetResult(connection);
        if (!result) {
            count_ops(1);
            send_query(connection);
            return;
        }
        CHECK(PQgetlength(result, 0, 0) == given.size);
        PQclear(result);
    }
}

static void query(void)
{
    struct epoll_event events[64];
    int poller = epoll_create1(0);
    for (long i = 0; i < given.count; i++) {
        PGconn *connection = PQconnectdb(variable("BENCH_CONNINFO"));
        CHECK(PQstatus(connection) == CONNECTION_OK);
        struct epoll_event event = {EPOLLIN, {.ptr = connection}};
        CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, PQsocket(connection), &event) == 0);
        send_query(connection);
    }
    for (;;)
        for (int i = 0, ready = epoll_wait(poller, events, 64, -1); i < ready; i++)
            take_input(events[i].data.ptr);
}

void run_given_case(void) { run_from((peer_shape[]){{"pg", query}, {0}}); }
