/* Faults in DNS queries, which go to a server on loopback. */
#include "sweep.h"

#include <sley/dns.h>

#include <ares.h>
#include <string.h>

STAND_IN(int, faulty_ares_init_options(ares_channel *out, struct ares_options *options, int mask),
         ares_init_options(out, options, mask), FAULT_MEMORY, ENOMEM, ARES_ENOMEM)

static const char *start_dnsmasq(void)
{
    daemon_open(&peer, "dnsmasq");
    daemon_configure(&peer, "local=/test/\nhost-record=one.test,127.0.0.7\n"
                            "mx-host=one.test,mail.test,10\ntxt-record=one.test,note\n"
                            "srv-host=one.test,db.test,5432");
    daemon_start(&peer);
    return peer.ports[0].address;
}

static void queries(void)
{
    static const struct {
        const char *name;
        sley_dns_type type;
        const char *text;
    } cases[] = {{"one.test", SLEY_DNS_A, "127.0.0.7"},   {"one.test", SLEY_DNS_MX, "mail.test"},
                 {"one.test", SLEY_DNS_TXT, "note"},      {"one.test", SLEY_DNS_SRV, "db.test"},
                 {"127.0.0.7", SLEY_DNS_PTR, "one.test"}, {"::1", SLEY_DNS_AAAA, "::1"}};
    sley_dns_options options = {.servers = scenario_peer()};
    sley_dns_answer answers[COUNT_OF(cases)];
    sley_op *ops[COUNT_OF(cases)];
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ops[i] = sley_dns_query(cases[i].name, cases[i].type, &answers[i], &options);
    sley_op *all = sley_all_ok_n(ops, COUNT_OF(cases));
    bool answered = succeeds(unless_starved(all));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (answered && check_equal(answers[i].count, 1))
            check(strcmp(answers[i].records[0].text, cases[i].text) == 0);
        sley_dns_answer_free(&answers[i]);
    }
}

static ssize_t give_record(const char *name, sley_dns_type type, sley_dns_sim_reply *reply,
                           void *unused)
{
    (void)name, (void)type, (void)unused;
    return sley_dns_sim_add(reply, &(sley_dns_record){.text = "note", .size = 4});
}

static void simulated_query(void)
{
    sley_dns_answer answer;
    sley_loop_close();
    if (!ok(sley_loop_open(&(sley_loop_options){.backend = "sim"})))
        return;
    sley_op *query = sley_dns_query("one.test", SLEY_DNS_TXT, &answer, NULL);
    sley_future *server = sley_spawn(sley_dns_sim_serve(give_record, NULL));
    if (gives(query, 1))
        check(strcmp(answer.records[0].text, "note") == 0);
    is(sley_future_stop(server), -ECANCELED);
    sley_future_release(server);
    sley_dns_answer_free(&answer);
    sley_loop_close();
}

SWEEP(SCENARIO(queries, .set_up = start_dnsmasq),
      SCENARIO(simulated_query, .also = {ENOTSUP, ECONNREFUSED}))
