/* Queries on the simulation, which a function of the test's answers in place of c-ares. */
#include "servers.h"

#include "../../sim_server.h"
#include "../../text.h"

#include <stdlib.h>

typedef struct server {
    sley__sim_server calls;
    sley_dns_sim_fn *fn;
    void *arg;
} server;

/* The client and the server each have a reference, since either may be done first. */
struct sley_dns_sim_reply {
    sley__sim_call call;
    int references;
    sley_event answered;
    ssize_t result;
    sley__dns_query query; /* The server's copy: only its type and answer are set. */
    sley_dns_answer answer;
    char name[];
};

static server *simulations_server(void)
{
    static const char key;
    return sley_sim_local(&key, sizeof(server));
}

static void release(sley_dns_sim_reply *reply)
{
    if (--reply->references == 0) {
        sley_dns_answer_free(&reply->answer);
        free(reply);
    }
}

/* ---- The server ---- */

static ssize_t answer(void *arg)
{
    sley_dns_sim_reply *reply = arg;
    const server *s = simulations_server();
    ssize_t result = s->fn(reply->name, reply->query.type, reply, s->arg);
    if (result != -ECANCELED)
        reply->result = result;
    return 0;
}

static void finish(void *arg)
{
    sley_dns_sim_reply *reply = arg;
    sley_event_set(&reply->answered, 0);
    release(reply);
}

int sley_dns_sim_add(sley_dns_sim_reply *reply, const sley_dns_record *record)
{
    int error = reply && record && record->text ? sley__dns_add(&reply->query, record) : -EINVAL;
    if (error == -EINVAL)
        sley_log("sley_dns_sim_add needs a record with text, which for A and AAAA is an address of "
                 "that kind");
    return error;
}

static ssize_t serve(void *arg)
{
    const server *given = arg;
    if (!given->fn) {
        sley_log("sley_dns_sim_serve needs a function");
        return -EINVAL;
    }
    server *s = simulations_server();
    int error = sley__sim_server_check((sley__sim_server *)s, "sley_dns_sim_serve");
    if (error)
        return error;
    s->fn = given->fn;
    s->arg = given->arg;
    return sley__sim_server_run(&s->calls);
}

sley_op *sley_dns_sim_serve(sley_dns_sim_fn *fn, void *arg)
{
    return sley_scope(sley_task_copy(serve, &(server){.fn = fn, .arg = arg}, sizeof(server)));
}

/* ---- The client. The functions that give an int give 0 or the op's result. ---- */

/* What c-ares would refuse before it sent anything. */
static int check(sley__dns_query *q)
{
    sley__dns_servers servers;
    const char *fault = sley__dns_parse_servers(&servers, q->options.servers);
    if (fault)
        return sley__dns_fail(q, -EINVAL, fault);
    unsigned char *packet = NULL;
    int size;
    int status =
        ares_create_query(q->name, SLEY__DNS_CLASS_IN, (int)q->type, 0, 1, &packet, &size, 0);
    ares_free_string(packet);
    return status == ARES_SUCCESS ? 0 : sley__dns_conclude(q, status);
}

static int fail(sley__dns_query *q, ssize_t error)
{
    switch (-error) {
    case SLEY_ENONAME:
        return sley__dns_conclude(q, ARES_ENOTFOUND);
    case ENODATA:
        return sley__dns_conclude(q, ARES_ENODATA);
    case ECONNREFUSED:
        return sley__dns_conclude(q, ARES_ECONNREFUSED);
    case ENOMEM:
        return sley__dns_conclude(q, ARES_ENOMEM);
    case ECANCELED:
    case ETIMEDOUT:
        return sley__dns_fail(q, (int)error, SLEY__DNS_NO_ANSWER);
    case ENOTSUP:
        return sley__dns_fail(q, -ENOTSUP, "the simulation has no DNS server");
    default:
        return sley__dns_fail(q, (int)error, "the simulated server failed");
    }
}

static int call_server(sley__dns_query *q, sley_dns_sim_reply **out)
{
    sley_dns_sim_reply *reply = calloc(1, sizeof *reply + sley__text_room(q->name));
    if (!reply)
        return -ENOMEM;
    char *room = reply->name;
    sley__text_keep(&room, q->name);
    reply->call = (sley__sim_call){.answer = answer, .finish = finish};
    reply->references = 2;
    reply->result = -ECONNREFUSED;
    reply->query = (sley__dns_query){.type = q->type, .answer = &reply->answer};
    int error = sley__sim_server_call((sley__sim_server *)simulations_server(), &reply->call);
    if (error == -ENOTSUP)
        sley_log("a DNS query cannot be simulated without a server: run sley_dns_sim_serve");
    if (error)
        free(reply);
    else
        *out = reply;
    return error;
}

int sley__dns_ask_simulated(sley__dns_query *q)
{
    ssize_t result = check(q);
    if (result < 0)
        return (int)result;
    sley_dns_sim_reply *reply = NULL;
    if ((result = sley_await(sley__sim_travel())) < 0 || (result = call_server(q, &reply)) < 0)
        return fail(q, result);
    q->answer->sent = true;
    result = sley_await(sley_sequence(sley_event_wait(&reply->answered), sley__sim_travel()));
    if (result == 0)
        result = sley_cancelled() ? -ECANCELED : reply->result;
    if (result >= 0) {
        q->answer->records = reply->answer.records;
        q->answer->count = reply->answer.count;
        reply->answer = (sley_dns_answer){0};
    }
    release(reply);
    return result < 0 ? fail(q, result) : sley__dns_conclude(q, ARES_SUCCESS);
}
