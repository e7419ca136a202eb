/* Queries on the simulation, answered by the test's own function. */
#include "support/harness.h"

#include <sley/dns.h>

#include <string.h>

#define ADD(...) sley_dns_sim_add(reply, &(sley_dns_record){__VA_ARGS__})

static sley_future *serving;
static sley_dns_answer found;

static ssize_t answer(const char *name, sley_dns_type type, sley_dns_sim_reply *reply, void *arg)
{
    (void)arg;
    if (strcmp(name, "slow.test") == 0)
        return sley_await(sley_sleep(AGES));
    if (strcmp(name, "none.test") == 0)
        return -SLEY_ENONAME;
    if (strcmp(name, "wrong.test") == 0)
        return ADD(.text = "::1");
    switch (type) {
    case SLEY_DNS_A:
        return ADD(.text = "10.0.0.7", .ttl = SLEY_S(60));
    case SLEY_DNS_PTR:
        return ADD(.text = (char *)name);
    case SLEY_DNS_TXT:
        return ADD(.text = "a\0b", .size = 3);
    case SLEY_DNS_SRV:
        return ADD(.text = "spare.test", .priority = 2, .port = 2) < 0
                   ? -ENOMEM
                   : ADD(.text = "main.test", .priority = 1, .port = 5432);
    default:
        return 0;
    }
}

static int set_up(void **state)
{
    (void)state;
    sley_loop_close();
    int error = sley_loop_open(&(sley_loop_options){.backend = "sim"});
    serving = sley_spawn(sley_dns_sim_serve(answer, NULL));
    return error;
}

static int tear_down(void **state)
{
    (void)state;
    sley_future_release(serving);
    sley_dns_answer_free(&found);
    return 0;
}

static ssize_t query(const char *name, sley_dns_type type)
{
    sley_dns_answer_free(&found);
    return sley_await(sley_dns_query(name, type, &found, NULL));
}

static void records_come_as_from_a_real_server(void **state)
{
    (void)state;
    char text[SLEY_ADDR_TEXT];
    assert_int_equal(query("a.test", SLEY_DNS_A), 1);
    sley_addr_format(&found.records[0].addr, text);
    assert_string_equal(text, "10.0.0.7:0");
    assert_int_equal(found.records[0].ttl, SLEY_S(60));
    assert_int_equal(query("a.test", SLEY_DNS_SRV), 2);
    assert_string_equal(found.records[0].text, "main.test");
    assert_int_equal(found.records[0].port, 5432);
    assert_int_equal(query("a.test", SLEY_DNS_TXT), 1);
    assert_int_equal(found.records[0].size, 3);
    assert_memory_equal(found.records[0].text, "a\0b", 4);
    assert_int_equal(query("10.0.0.7", SLEY_DNS_PTR), 1);
    assert_string_equal(found.records[0].text, "7.0.0.10.in-addr.arpa");
    assert_int_equal(query("10.0.0.9", SLEY_DNS_A), 1);
    assert_false(found.sent);
}

static void assert_fails(ssize_t result, int error, bool sent)
{
    assert_int_equal(result, error);
    assert_int_equal(found.sent, sent);
    assert_true(found.why[0] && !found.records);
}

static void failures_give_the_real_errors(void **state)
{
    (void)state;
    assert_fails(query("none.test", SLEY_DNS_A), -SLEY_ENONAME, true);
    assert_fails(query("a.test", SLEY_DNS_MX), -ENODATA, true);
    assert_fails(query("a..test", SLEY_DNS_A), -EINVAL, false);
    sley_ns start = sley_now();
    assert_fails(query("slow.test", SLEY_DNS_A), -ETIMEDOUT, true);
    assert_in_range(sley_now() - start, SLEY_S(5), SLEY_MS(5010));
    assert_fails(query("wrong.test", SLEY_DNS_A), -EINVAL, true);
    assert_logged_once("an address of that kind");
    assert_int_equal(sley_await(sley_dns_sim_serve(NULL, NULL)), -EINVAL);
    assert_logged_once("needs a function");
    assert_int_equal(sley_future_stop(serving), -ECANCELED);
    assert_fails(query("a.test", SLEY_DNS_A), -ECONNREFUSED, false);
}

static ssize_t query_twice(void *arg)
{
    sley_dns_answer one, other;
    ssize_t result = -ECANCELED;
    sley_op *both = sley_all_ok(sley_dns_query("a.test", SLEY_DNS_A, &one, NULL),
                                sley_dns_query("a.test", SLEY_DNS_SRV, &other, NULL));
    sley_await(sley_any_of(sley_dns_sim_serve(answer, arg), sley_into(&result, both)));
    if (result >= 0)
        result = one.count != 1 || other.count != 2;
    sley_dns_answer_free(&one);
    sley_dns_answer_free(&other);
    return result;
}

static void queries_replay_and_survive_any_cancel_or_shortage(void **state)
{
    (void)state;
    sley_loop_close();
    sley_sim_search_options options = {.seeds = 60, .cancel_anywhere = true, .fail_anywhere = true};
    assert_int_equal(sley_sim_search(query_twice, NULL, &options), 0);
    log_take("memory");
}

RUN_TESTS(cmocka_unit_test_setup_teardown(records_come_as_from_a_real_server, set_up, tear_down),
          cmocka_unit_test_setup_teardown(failures_give_the_real_errors, set_up, tear_down),
          cmocka_unit_test(queries_replay_and_survive_any_cancel_or_shortage))
