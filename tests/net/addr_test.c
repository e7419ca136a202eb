/* Addresses and their text. */
#include "support/harness.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

static sley_addr parsed(const char *text)
{
    sley_addr addr;
    assert_int_equal(sley_addr_parse(&addr, text), 0);
    return addr;
}

static void assert_reads_as(const char *text, const char *expected)
{
    char formatted[SLEY_ADDR_TEXT];
    sley_addr addr = parsed(text);
    assert_string_equal(sley_addr_format(&addr, formatted), expected);
}

static void assert_refused(const char *text, const char *cause)
{
    sley_addr addr = parsed("127.0.0.1:1");
    sley_addr before = addr;
    assert_int_equal(sley_addr_parse(&addr, text), -EINVAL);
    if (log_take(cause) != 1)
        fail_msg("no line says \"%s\" about \"%s\"", cause, text);
    assert_true(sley_addr_equal(&addr, &before));
}

static bool equal(const char *a, const char *b)
{
    sley_addr x = parsed(a);
    sley_addr y = parsed(b);
    return sley_addr_equal(&x, &y);
}

static void every_form_reads_back(void **state)
{
    (void)state;
    const char *texts[] = {"127.0.0.1:80",    "0.0.0.0:0",          "255.255.255.255:65535",
                           "[::1]:80",        "[fe80::1%lo]:443",   "[fe80::1%4000000]:1",
                           "unix:/run/a b:c", "[::ffff:1.2.3.4]:5", "unix:@abstract"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_reads_as(texts[i], texts[i]);
}

static void other_spellings_work(void **state)
{
    (void)state;
    assert_reads_as(":80", "[::]:80");
    assert_reads_as(" \t127.0.0.1:080\r\n", "127.0.0.1:80");
    assert_reads_as(" unix:path\n", "unix:path");
    assert_reads_as("[FD00:0:0:0:0:0:AB:1]:80", "[fd00::ab:1]:80");
    assert_reads_as("[fe80::1%1]:80", "[fe80::1%lo]:80");
}

static void the_result_is_what_the_kernel_takes(void **state)
{
    (void)state;
    struct sockaddr_in expected = {AF_INET, htons(8080), .sin_addr.s_addr = htonl(0x7f000002)};
    sley_addr addr = parsed("127.0.0.2:8080");
    assert_int_equal(addr.length, sizeof expected);
    assert_memory_equal(&addr.storage, &expected, sizeof expected);

    addr = parsed("unix:@ab");
    assert_int_equal(addr.length, sizeof(sa_family_t) + 3);
    assert_memory_equal((char *)&addr.storage + sizeof(sa_family_t), "\0ab", 3);
}

static void each_refusal_names_its_cause(void **state)
{
    (void)state;
    const char *cases[][2] = {
        {NULL, "NULL"},
        {"", "empty"},
        {"  ", "empty"},
        {"127.0.0.1", "no port"},
        {"127.0.0.1:", "no port"},
        {"[::1]", "no port"},
        {"[::1]80", "no port"},
        {"8080", "as in :80"},
        {"127.0.0.1:70000", "0 to 65535"},
        {"127.0.0.1:18446744073709551696", "0 to 65535"},
        {"127.0.0.1:-1", "0 to 65535"},
        {"127.0.0.1:http", "0 to 65535"},
        {"::1:80", "needs brackets"},
        {"[::1:80", "has no \"]\""},
        {"[127.0.0.1]:80", "not an IPv6"},
        {"[]:80", "not an IPv6"},
        {"[fe80::1%nowhere]:80", "not a network interface"},
        {"tcp://127.0.0.1:80", "URL"},
        {"127.0.0.1: 80", "space"},
        {"localhost:80", "is a name"},
        {"127.1:80", "four numbers"},
        {"127.0.0.256:80", "four numbers"},
        {"127.0.0.010:80", "leading zeros"},
        {"unix:", "no path"},
        {"unix:@", "no path"},
        {"%s%n:80", "\"%s%n:80\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

static void long_texts_stop_at_their_limits(void **state)
{
    (void)state;
    char text[5000];
    (void)snprintf(text, sizeof text, "unix:%0107d", 0);
    assert_reads_as(text, text);
    (void)snprintf(text, sizeof text, "unix:@%0107d", 0);
    assert_reads_as(text, text);
    (void)snprintf(text, sizeof text, "unix:%0108d", 0);
    assert_refused(text, "107 bytes");
    (void)snprintf(text, sizeof text, "%04000d:80", 0);
    assert_refused(text, "host is too long");
    (void)snprintf(text, sizeof text, ":%04000d", 0);
    assert_refused(text, "port is too long");
}

static void a_zeroed_address_has_a_text(void **state)
{
    (void)state;
    char text[SLEY_ADDR_TEXT];
    assert_string_equal(sley_addr_format(&(sley_addr){0}, text), "(no address)");
}

static void equality_is_by_meaning(void **state)
{
    (void)state;
    assert_true(equal("1.2.3.4:5", "[::ffff:1.2.3.4]:5"));
    assert_true(equal("[::1]:5", "[0::1]:5"));
    assert_true(equal("unix:a", "unix:a"));
    assert_false(equal("1.2.3.4:5", "1.2.3.4:6"));
    assert_false(equal("1.2.3.4:5", "1.2.3.5:5"));
    assert_false(equal("[::1]:5", "[::2]:5"));
    assert_false(equal("[fe80::1]:5", "[fe80::1%lo]:5"));
    assert_false(equal("0.0.0.0:5", ":5"));
    assert_false(equal("unix:a", "unix:@a"));
}

static void mangled_text_reads_back_or_is_refused_with_one_line(void **state)
{
    (void)state;
    const char *seeds[] = {"127.0.0.1:80", "[fe80::1%lo]:65535", ":80", "unix:@name", "unix:/a"};
    const char letters[] = "0159:.[]%@/ af\n\xff";
    for (int round = 0; round < FEWER_IF_SLOW(20000); round++) {
        char text[SLEY_ADDR_TEXT];
        size_t size = (size_t)(stpcpy(text, seeds[random_below(COUNT_OF(seeds))]) - text);
        for (size_t edits = random_below(3); edits > 0; edits--)
            text[random_below(size)] = letters[random_below(sizeof letters)];
        sley_addr addr;
        int result = sley_addr_parse(&addr, text);
        assert_int_equal(log_take(""), result == -EINVAL);
        if (result == 0) {
            sley_addr again = parsed(sley_addr_format(&addr, text));
            assert_true(sley_addr_equal(&addr, &again));
        }
    }
}

RUN_TESTS(cmocka_unit_test(every_form_reads_back), cmocka_unit_test(other_spellings_work),
          cmocka_unit_test(the_result_is_what_the_kernel_takes),
          cmocka_unit_test(each_refusal_names_its_cause),
          cmocka_unit_test(long_texts_stop_at_their_limits),
          cmocka_unit_test(a_zeroed_address_has_a_text), cmocka_unit_test(equality_is_by_meaning),
          cmocka_unit_test(mangled_text_reads_back_or_is_refused_with_one_line))
