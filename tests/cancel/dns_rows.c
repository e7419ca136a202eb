/* Rows for DNS queries, to a server on loopback that answers when it is released. */
#include "driver.h"

#include "support/net.h"

#include <sley/dns.h>

enum { HEADER = 12 };

static sley_udp *server;
static char address[SLEY_ADDR_TEXT];
static sley_future *serving;
static sley_event released;
static sley_dns_answer answer;

static ssize_t answer_queries(void *unused)
{
    static const char record[] = "\xc0\x0c\0\1\0\1\0\0\0\0\0\4\x7f\0\0\7";
    (void)unused;
    char packet[512];
    sley_addr from;
    while (sley_await(sley_udp_recv(server, packet, 256, &from)) > HEADER &&
           sley_await(sley_event_wait(&released)) == 0) {
        size_t size = HEADER + strlen(packet + HEADER) + 5;
        memcpy(packet + 2, "\x81\x80\0\1\0\1\0\0\0", HEADER - 2);
        memcpy(packet + size, record, sizeof record - 1);
        (void)sley_await(sley_udp_send(server, packet, size + sizeof record - 1, &from));
    }
    return 0;
}

static int set_up(void **state)
{
    (void)state;
    sley_addr addr;
    if (sley_udp_open(&server, LOOPBACK4, NULL) < 0 || sley_udp_addr(server, &addr) < 0)
        return -1;
    sley_addr_format(&addr, address);
    serving = sley_spawn_on(elsewhere(), sley_task(answer_queries, NULL));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    sley_future_cancel(serving);
    (void)join_and_release(serving);
    sley_udp_close(server);
    return 0;
}

static void hold_answers(void) { sley_event_reset(&released); }
static void release_answers(void) { sley_event_set(&released, 0); }

static sley_op *query(sley_dns_answer *into)
{
    return sley_dns_query("one.test", SLEY_DNS_A, into, &(sley_dns_options){.servers = address});
}

MAKER(make_query, query(LEND(answer)))

static void audit_query(ssize_t result)
{
    check_equal(answer.count, took_effect(result, 1));
    if (result < 0 && check(!answer.records))
        check_equal(sley_await(query(&answer)), 1);
    check(answer.sent && answer.count == 1 && strcmp(answer.records[0].text, "127.0.0.7") == 0);
    sley_dns_answer_free(&answer);
}

static const struct row rows[] = {
    ROW(sley_dns_query, "", hold_answers, make_query, release_answers, audit_query,
        ANY_THREAD | WORKS),
};

RUN_ROWS(rows, set_up, tear_down)
