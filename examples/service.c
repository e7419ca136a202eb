/* A JSON API for notes, over HTTPS: service ADDRESS CONNINFO REDIS_ADDRESS CERT_FILE KEY_FILE
 *
 *     POST /notes {"text": "..."}    GET /notes    GET /notes/ID    DELETE /notes/ID    GET /events
 *
 * PostgreSQL keeps the notes, and reads and writes all the JSON. Each change goes through Redis to
 * every instance of the service, which passes it on to its subscribers at /events. SIGHUP reloads
 * the certificate. SIGINT and SIGTERM stop the service once its requests have ended. */
#include "serving.h"

#include <sley/pg.h>
#include <sley/redis.h>
#include <sley/web.h>
#include <sley/web_browser.h>

#include <signal.h>
#include <string.h>

#define JSON "application/json"
#define CHANNEL "notes"
#define QUERY_TIMEOUT SLEY_S(5)
#define GRACE SLEY_S(10)
/* A note has 1,000 characters at most, and JSON writes each in up to six bytes. */
enum { MAX_EVENT = 8192, EVENTS_KEPT = 256 };

#ifndef SIGHUP
#define SIGHUP 0 /* The system has no such signal, so the certificate is read only once. */
#endif

/* The lock keeps instances that start together from both creating the table. */
static const char schema[] = "select pg_advisory_xact_lock(hashtext('notes'));"
                             "create table if not exists notes (id bigserial primary key,"
                             "  text text not null check (length(text) between 1 and 1000))";

static sley_pg *db;
static sley_redis *redis;
static sley_broadcast *changes;
static sley_tls *tls;
static const char *cert_file, *key_file;

/* ---- The log ---- */

static const char request_id; /* A key for sley_with(). */

static void complain(const char *what, const char *why)
{
    const char *id = sley_context(&request_id);
    sley_log("[%s] %s: %s", id ? id : "-", what, why);
}

static ssize_t log_request(sley_web_request *req, void *counter)
{
    char id[24];
    snprintf(id, sizeof id, "%llu", ++*(unsigned long long *)counter);
    sley_web_set_header(req, "X-Request-Id", id);
    ssize_t result = sley_await(sley_with(&request_id, id, sley_web_next(req)));
    /* 499 is nginx's code for a request that was cancelled before it had an answer. */
    int status = sley_cancelled() && !sley_web_responded(req) ? 499 : sley_web_status(req);
    sley_log("[%s] %s %s %d", id, sley_web_method(req), sley_web_raw_path(req), status);
    return result;
}

/* ---- Notes ---- */

#define REFUSE(req, status, words) \
    sley_await(sley_web_respondf(req, status, JSON, "{\"error\":\"" words "\"}"))

/* The change is committed, so subscribers should hear of it even if its client has gone. */
static void publish(const char *event)
{
    sley_redis_reply reply;
    sley_op *command = sley_redis_command(redis, &reply, "PUBLISH", CHANNEL, event);
    if (sley_await(sley_shield(SLEY_FOREVER, sley_timeout(SLEY_S(1), command))) < 0)
        complain("cannot publish", reply.why);
    sley_redis_reply_clear(&reply);
}

/* Responds with the first column of the statement's row, and publishes the second, if any. */
static ssize_t respond_with(sley_web_request *req, int status, const char *sql, const char *value)
{
    sley_pg_result row;
    sley_op *query = sley_pg_query_n(db, &row, sql, &value, NULL, value ? 1 : 0);
    ssize_t result = sley_await(sley_timeout(QUERY_TIMEOUT, query));
    if (result == -ECANCELED)
        return result;
    /* Errors of class 22 are about malformed data, and those of class 23 about constraints. */
    if (strncmp(row.sqlstate, "22", 2) == 0 || strncmp(row.sqlstate, "23", 2) == 0)
        return REFUSE(req, 400, "that is not a valid note or id");
    if (result < 0) {
        complain("the database failed", row.why);
        return row.in_doubt ? REFUSE(req, 500, "the outcome is unknown")
                            : REFUSE(req, 503, "nothing was done: try again");
    }
    const char *json = sley_pg_text(&row, 0, 0), *event = sley_pg_text(&row, 0, 1);
    if (event)
        publish(event);
    result = json ? sley_await(sley_web_respond(req, status, JSON, json, strlen(json)))
                  : REFUSE(req, 404, "there is no such note");
    sley_pg_result_clear(&row);
    return result;
}

static ssize_t add_note(sley_web_request *req, void *sql)
{
    const char *body;
    ssize_t size = sley_await(sley_web_read_body(req, &body));
    if (size < 0)
        return size;
    if (strlen(body) != (size_t)size)
        return REFUSE(req, 400, "JSON has no zero bytes");
    return respond_with(req, 201, sql, body);
}

static ssize_t use_notes(sley_web_request *req, void *sql)
{
    return respond_with(req, 200, sql, sley_web_param(req, "id"));
}

/* ---- Subscribers ---- */

/* Where events were lost, subscribers are told to fetch the notes again. */
static const char missed[] = "{\"missed\":true}";

static ssize_t pass_changes_on(void *unused)
{
    (void)unused;
    while (!sley_cancelled()) {
        sley_redis_message *message;
        ssize_t result = sley_await(sley_redis_receive(redis, &message));
        if (result == 0)
            sley_broadcast_try_send(changes, message->data.text, message->data.size);
        else if (result == -ERESTART || result == -ENOBUFS)
            sley_broadcast_try_send(changes, missed, strlen(missed));
        else if (result != -ECONNRESET)
            return result;
        sley_redis_message_free(message);
    }
    return -ECANCELED;
}

static ssize_t send_events(sley_web_request *req, void *unused)
{
    (void)unused;
    sley_subscription *subscription;
    ssize_t result = sley_broadcast_subscribe(&subscription, changes);
    if (result >= 0)
        result = sley_await(sley_web_begin_events(req));
    while (result >= 0 && !sley_is_draining()) {
        char event[MAX_EVENT + 1];
        ssize_t size;
        sley_op *next = sley_into(&size, sley_subscription_recv(subscription, event, MAX_EVENT));
        result = sley_await(sley_any_of(next, sley_draining(), sley_sleep(SLEY_S(15))));
        event[size > 0 ? size : 0] = '\0';
        /* An empty event keeps proxies from closing a quiet stream. */
        const char *data = size >= 0 ? event : size == -ENOBUFS ? missed : NULL;
        if (result >= 0)
            result = sley_await(sley_web_send_event(req, &(sley_web_event){.data = data}));
    }
    sley_subscription_destroy(subscription);
    return result;
}

/* ---- The program ---- */

static ssize_t load_certificate(void *why)
{
    return sley_tls_set_certificate(tls, NULL, cert_file, key_file, why);
}

static ssize_t reload_on_hangup(void *hangups)
{
    ssize_t result = 0;
    while (hangups && (result = sley_await(sley_signals_wait(hangups))) >= 0) {
        char why[SLEY_TLS_WHY] = "";
        if (sley_await(sley_blocking(load_certificate, why)) < 0)
            complain("the old certificate stays", why);
        else
            sley_log("[-] the certificate is reloaded");
    }
    return result;
}

static void add_routes(sley_web_router *router)
{
    static unsigned long long requests;
    sley_web_wrap(router, "/", log_request, &requests);
    sley_web_route(router, "GET /events", send_events, NULL);
    sley_web_route(router, "POST /notes", add_note,
                   "insert into notes (text) select value #>> '{}' "
                   "from jsonb_path_query_first($1, 'strict $.text ? (@.type() == \"string\")', "
                   "silent => true) value "
                   "returning to_json(notes), json_build_object('added', notes)");
    sley_web_route(router, "GET /notes", use_notes,
                   "select coalesce(json_agg(newest order by id desc), '[]') "
                   "from (select * from notes order by id desc limit 100) newest");
    sley_web_route(router, "GET /notes/{id}", use_notes,
                   "select to_json(notes) from notes where id = $1");
    sley_web_route(router, "DELETE /notes/{id}", use_notes,
                   "delete from notes where id = $1 "
                   "returning to_json(notes), json_build_object('deleted', notes)");
}

static ssize_t prepare_servers(void)
{
    sley_pg_result made;
    sley_redis_reply subscribed;
    sley_op *subscribe = sley_redis_command(redis, &subscribed, "SUBSCRIBE", CHANNEL);
    ssize_t result = sley_await(sley_sequence(sley_pg_script(db, &made, schema), subscribe));
    if (result < 0)
        complain("cannot start", made.why[0] ? made.why : subscribed.why);
    sley_pg_result_clear(&made);
    sley_redis_reply_clear(&subscribed);
    return result;
}

static ssize_t serve(void *address)
{
    sley_signals *hangups = NULL;
    sley_web_router *router = NULL;
    sley_listener *listener = NULL;
    sley_future *serving = NULL;
    sley_web_options options = {.tls = tls, .grace = GRACE, .max_body = 16 << 10};
    ssize_t result;
    if ((result = prepare_servers()) >= 0 &&
        (SIGHUP == 0 || (result = sley_signals_create(&hangups, (int[]){SIGHUP}, 1)) >= 0) &&
        (result = sley_web_router_create(&router)) >= 0 &&
        (result = sley_listen(&listener, address, NULL)) >= 0 &&
        (result = announce(stdout, listener)) >= 0) {
        add_routes(router);
        sley_op *web = sley_web_serve(listener, sley_web_dispatch, router, &options);
        serving = sley_spawn(sley_all_ok(web, sley_task(pass_changes_on, NULL),
                                         sley_task(reload_on_hangup, hangups)));
        result = sley_await(sley_join(serving));
    }
    /* The port is freed at once, for a successor, while requests have their grace. */
    sley_listener_close(listener);
    (void)sley_future_stop(serving);
    sley_future_release(serving);
    sley_web_router_destroy(router);
    sley_signals_destroy(hangups);
    return result;
}

int main(int argc, char **argv)
{
    if (argc != 6) {
        fprintf(stderr, "usage: service ADDRESS CONNINFO REDIS_ADDRESS CERT_FILE KEY_FILE\n"
                        "for example: service :8443 dbname=notes 127.0.0.1:6379 my.pem my.key\n");
        return 2;
    }
    cert_file = argv[4];
    key_file = argv[5];
    sley_tls_options identity = {
        .cert_file = cert_file, .key_file = key_file, .alpn = sley_web_alpn()};
    ssize_t result;
    if ((result = sley_tls_server_create(&tls, &identity, NULL)) >= 0 &&
        (result = sley_pg_create(&db, argv[2], NULL)) >= 0 &&
        (result = sley_redis_create(&redis, argv[3], NULL)) >= 0 &&
        (result = sley_broadcast_create(&changes, MAX_EVENT, EVENTS_KEPT,
                                        SLEY_BROADCAST_OVERWRITE)) >= 0)
        result = sley_await(sley_until_signal(sley_task(serve, argv[1])));
    sley_broadcast_destroy(changes);
    sley_redis_destroy(redis);
    sley_pg_destroy(db);
    sley_tls_destroy(tls);
    if (result != -EINTR)
        fprintf(stderr, "service: cannot serve %s: %s\n", argv[1], sley_strerror(result));
    return result != -EINTR;
}
