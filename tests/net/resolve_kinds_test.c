/* Look-ups of one family, and of an address's name. */
#include "support/names.h"

#include <string.h>

#define HOSTS "127.0.0.7 both.test\nfd00::7 both.test\n127.0.0.8 four.test\n"

static sley_addr parsed(const char *text)
{
    sley_addr addr = {0};
    check_equal(sley_addr_parse(&addr, text), 0);
    return addr;
}

static bool is(const sley_addr *addr, const char *expected)
{
    char text[SLEY_ADDR_TEXT];
    return strcmp(sley_addr_format(addr, text), expected) == 0;
}

static void literal_must_be_of_the_family(void **state)
{
    (void)state;
    sley_addr found;
    assert_int_equal(sley_await(sley_resolve_family("[::1]:80", AF_INET6, &found, 1)), 1);
    assert_int_equal(sley_await(sley_resolve_family("[::1]:80", AF_INET, &found, 1)),
                     -SLEY_ENONAME);
    assert_int_equal(sley_await(sley_resolve_family(":80", AF_INET, &found, 1)), 1);
    assert_true(is(&found, "0.0.0.0:80"));
    assert_int_equal(sley_await(sley_resolve_family(":80", AF_UNIX, &found, 1)), -EINVAL);
    assert_logged_once("takes AF_INET");
}

static void address_without_a_host_is_refused(void **state)
{
    (void)state;
    char name[SLEY_HOST_TEXT];
    sley_addr local = parsed("unix:@name");
    assert_int_equal(sley_await(sley_resolve_reverse(&local, name, sizeof name)), -EINVAL);
    assert_int_equal(sley_await(sley_resolve_reverse(NULL, name, sizeof name)), -EINVAL);
    assert_int_equal(log_take("needs an IP address"), 2);
}

static void ask_for_each_family_at_once(void)
{
    sley_addr four[4], six[4];
    ssize_t fours = 0, sixes = 0;
    check_equal(sley_await(sley_all_ok(
                    sley_into(&fours, sley_resolve_family("both.test:80", AF_INET, four, 4)),
                    sley_into(&sixes, sley_resolve_family("both.test:80", AF_INET6, six, 4)))),
                0);
    check(fours >= 1 && is(four, "127.0.0.7:80") && sixes == 1 && is(six, "[fd00::7]:80"));
    for (ssize_t i = 0; i < fours; i++)
        check_equal(four[i].storage.ss_family, AF_INET);
    name_server_answer(VERDICT_NO_SUCH_NAME);
    check_equal(sley_await(sley_resolve_family("four.test:80", AF_INET6, six, 4)), -SLEY_ENONAME);
}

static void families_of_one_name_get_their_own_answers(void **state)
{
    (void)state;
    assert_among_names(ask_for_each_family_at_once, HOSTS);
}

static void ask_for_names(void)
{
    char name[SLEY_HOST_TEXT] = "";
    sley_addr mapped = parsed("[::ffff:127.0.0.8]:5"), six = parsed("[fd00:0::7]:0");
    sley_addr nameless = parsed("127.0.0.9:0");
    check_equal(sley_await(sley_resolve_reverse(&mapped, name, 9)), -EMSGSIZE);
    check_equal(sley_await(sley_resolve_reverse(&mapped, name, 10)), 9);
    check(strcmp(name, "four.test") == 0);
    check_equal(sley_await(sley_resolve_reverse(&six, name, sizeof name)), 9);
    check(strcmp(name, "both.test") == 0);
    name_server_answer(VERDICT_NO_SUCH_NAME);
    check_equal(sley_await(sley_resolve_reverse(&nameless, name, sizeof name)), -SLEY_ENONAME);
}

static void address_gives_its_name_and_never_its_number(void **state)
{
    (void)state;
    assert_among_names(ask_for_names, HOSTS);
}

RUN_TESTS(cmocka_unit_test(literal_must_be_of_the_family),
          cmocka_unit_test(address_without_a_host_is_refused),
          cmocka_unit_test(families_of_one_name_get_their_own_answers),
          cmocka_unit_test(address_gives_its_name_and_never_its_number))
