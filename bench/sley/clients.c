/* Shapes of the clients in ext/, each against a real server on loopback. */
#include "shapes.h"

#include <sley/dns.h>
#include <sley/http.h>
#include <sley/pg.h>
#include <sley/redis.h>

static char target[SLEY_ADDR_TEXT];
static sley_redis *redis;
static sley_pg *database;

static sley_op *fetch(actor *a)
{
    sley_http_response *response = a->in ? a->in : (a->in = zeroed(1, sizeof *response));
    CHECK(!a->turn || (a->last == 200 && response->body_size == (size_t)given.size));
    count_turn(a);
    sley_http_response_free(response);
    return sley_http_get(target, response);
}

static sley_op *query(actor *a)
{
    sley_dns_answer *answer = a->in ? a->in : (a->in = zeroed(1, sizeof *answer));
    CHECK(!a->turn || a->last == 1);
    count_turn(a);
    sley_dns_answer_free(answer);
    return sley_dns_query("one.test", SLEY_DNS_A, answer, &(sley_dns_options){.servers = target});
}

static sley_op *get(actor *a)
{
    sley_redis_reply *reply = a->in ? a->in : (a->in = zeroed(1, sizeof *reply));
    CHECK(!a->turn || reply->value.size == (size_t)given.size);
    count_turn(a);
    sley_redis_reply_clear(reply);
    return sley_redis_command(redis, reply, "GET", "key");
}

static sley_op *select_text(actor *a)
{
    sley_pg_result *result = a->in ? a->in : (a->in = zeroed(1, sizeof *result));
    CHECK(!a->turn || sley_pg_text(result, 0, 0)[given.size - 1] == 'x');
    count_turn(a);
    sley_pg_result_clear(result);
    return sley_pg_query(database, result, PG_STATEMENT, target);
}

static void open_database(void)
{
    snprintf(target, sizeof target, "%ld", given.size);
    sley_pg_options options = {.max_connections = (size_t)given.count};
    CHECK(sley_pg_create(&database, variable("BENCH_CONNINFO"), &options) == 0);
}

static void set_url(void)
{
    snprintf(target, sizeof target, "http://127.0.0.1:%d/%ld.bin", server_port(), given.size);
}

static void set_address(void) { snprintf(target, sizeof target, "%s", server_address()); }

static void set_key(void)
{
    sley_redis_reply reply;
    char *value = memset(zeroed(given.size + 1, 1), 'x', (size_t)given.size);
    CHECK(sley_redis_create(&redis, server_address(), NULL) == 0);
    CHECK(sley_await(sley_redis_command(redis, &reply, "SET", "key", value)) == 0);
    sley_redis_reply_clear(&reply);
    free(value);
}

const shape client_shapes[] = {
    {"http", .once = set_url, .many = fetch},
    {"dns", .once = set_address, .many = query},
    {"redis", .once = set_key, .many = get},
    {"pg", .once = open_database, .many = select_text},
    {0},
};
