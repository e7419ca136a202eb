/* Rows for the HTTP, DNS and PostgreSQL libraries on the simulation: their clients, and their
 * servers. */
#include "driver.h"

#include <sley/dns.h>
#include <sley/http.h>
#include <sley/pg.h>

static sley_event released;
static int began, ended; /* Calls of the servers' functions. */
static sley_future *servers, *client;
static sley_http_response response;
static sley_dns_answer answer;
static sley_pg *db;
static int statements_done;

static ssize_t wait_for_release(void)
{
    began++;
    ssize_t result = sley_await(sley_event_wait(&released));
    ended++;
    return result;
}

static ssize_t answer_request(const sley_http_request *request, sley_http_sim_reply *reply,
                              void *unused)
{
    (void)request, (void)unused;
    ssize_t result = wait_for_release();
    if (result == 0)
        result = sley_http_sim_respond(reply, 200, NULL);
    return result < 0 ? result : sley_http_sim_send(reply, "done", 4);
}

static ssize_t answer_query(const char *name, sley_dns_type type, sley_dns_sim_reply *reply,
                            void *unused)
{
    (void)name, (void)type, (void)unused;
    ssize_t result = wait_for_release();
    return result < 0 ? result : sley_dns_sim_add(reply, &(sley_dns_record){.text = "10.0.0.7"});
}

static ssize_t answer_statement(const sley_pg_sim_statement *statement, sley_pg_sim_reply *reply,
                                void *unused)
{
    (void)statement, (void)reply, (void)unused;
    ssize_t result = wait_for_release();
    statements_done += result == 0;
    return result;
}

MAKER(serve_pg, sley_pg_sim_serve(answer_statement, NULL))
MAKER(serve_http, sley_http_sim_serve(&(sley_http_sim_server){.answer = answer_request}))
MAKER(serve_dns, sley_dns_sim_serve(answer_query, NULL))

static sley_op *post(sley_http_response *into)
{
    return sley_http_fetch(&(sley_http_request){.url = "a.test", .method = "POST"}, into);
}

static void hold_answers(void)
{
    began = ended = statements_done = 0;
    sley_event_reset(&released);
}

static void release_answers(void) { sley_event_set(&released, 0); }

/* ---- Clients ---- */

static void start_servers(void)
{
    hold_answers();
    servers = sley_spawn(sley_all_of(serve_http(), serve_dns(), serve_pg()));
}

/* A request that was sent in full still arrives, so the servers get the time for that. */
static void stop_servers(void)
{
    check_equal(sley_await(sley_sleep(SLEY_MS(1))), 0);
    sley_future_cancel(servers);
    (void)join_and_release(servers);
    check_equal(ended, began);
}

MAKER(make_post, post(LEND(response)))
MAKER(make_query, sley_dns_query("a.test", SLEY_DNS_A, LEND(answer), NULL))

static void audit_post(ssize_t result)
{
    stop_servers();
    check_equal(began, response.sent);
    if (result == 200)
        check(strcmp(response.body, "done") == 0);
    else
        check_equal(result, response.sent ? -EINPROGRESS : -ECANCELED);
    sley_http_response_free(&response);
}

static void audit_query(ssize_t result)
{
    stop_servers();
    check_equal(began, answer.sent);
    check_equal(answer.count, took_effect(result, 1));
    sley_dns_answer_free(&answer);
}

static void destroy_db(void *unused)
{
    (void)unused;
    sley_pg_destroy(db);
}

static sley_op *make_statement(void)
{
    check_equal(sley_pg_create(&db, "", NULL), 0);
    return sley_finally(sley_pg_query_n(db, NULL, "insert", NULL, NULL, 0), destroy_db, NULL);
}

static void audit_statement(ssize_t result)
{
    stop_servers();
    check_equal(statements_done, took_effect(result, 0));
}

/* ---- Servers ---- */

/* Before the server has started, a client is refused with a log line. */
static void start_client(sley_op *op)
{
    hold_answers();
    client = sley_spawn(op);
}

static void start_post(void) { start_client(post(NULL)); }
static void start_query(void) { start_client(sley_dns_query("a.test", SLEY_DNS_A, &answer, NULL)); }

static void start_statement(void) { start_client(make_statement()); }

static void audit_server(ssize_t result)
{
    check_equal(result, -ECANCELED);
    check_equal(ended, began);
    ssize_t seen = join_and_release(client);
    check(seen == -ECONNRESET || seen == -ECONNREFUSED || seen == -ENOTCONN ||
          (seen == -ENOTSUP && log_take("without a server") == 1));
}

static const struct row rows[] = {
    ROW(sley_http_fetch, "_simulated", start_servers, make_post, release_answers, audit_post,
        ANY_THREAD | WORKS | LOOSE),
    ROW(sley_dns_query, "_simulated", start_servers, make_query, release_answers, audit_query,
        ANY_THREAD | WORKS),
    ROW(sley_pg_query_n, "_simulated", start_servers, make_statement, release_answers,
        audit_statement, ANY_THREAD | WORKS),
    ROW(sley_pg_sim_serve, "", start_statement, serve_pg, NULL, audit_server, ANY_THREAD | ENDLESS),
    ROW(sley_http_sim_serve, "", start_post, serve_http, NULL, audit_server, ANY_THREAD | ENDLESS),
    ROW(sley_dns_sim_serve, "", start_query, serve_dns, NULL, audit_server, ANY_THREAD | ENDLESS),
};

RUN_ROWS(rows, NULL, NULL)
