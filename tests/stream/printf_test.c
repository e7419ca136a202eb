/* Writing formatted text to a stream. */
#include "support/conformance/conformance.h"
#include "support/net.h"

#include <string.h>
#include <wchar.h>

static struct stream_pair open_pair(void)
{
    struct stream_pair p = {0};
    assert_int_equal(sley_stream_pair(&p.writer, &p.reader), 0);
    return p;
}

static void text_is_formatted_when_the_op_is_made(void **state)
{
    (void)state;
    struct stream_pair p = open_pair();
    char name[] = "100%s";
    sley_op *write = sley_printf(p.writer, "%s is %d\n", name, 7);
    memset(name, 'x', sizeof name - 1);
    sley_discard(sley_printf(p.writer, "never"));
    assert_int_equal(sley_await(write), 11);
    assert_int_equal(sley_await(sley_printf(p.writer, "%s", "")), 0);
    assert_true(receives(p.reader, "100%s is 7\n"));
    stream_pair_close(&p);
}

static void long_text_is_not_cut(void **state)
{
    (void)state;
    enum { SIZE = 1 << 20 };
    static char text[SIZE];
    struct stream_pair p = open_pair();
    ssize_t written;
    assert_int_equal(
        sley_await(sley_all_ok(sley_into(&written, sley_printf(p.writer, "<%*d", SIZE - 1, 42)),
                               sley_read_exact(p.reader, text, SIZE))),
        0);
    assert_int_equal(written, SIZE);
    assert_memory_equal(text, "< ", 2);
    assert_memory_equal(text + SIZE - 3, " 42", 3);
    stream_pair_close(&p);
}

static void failure_writes_nothing(void **state)
{
    (void)state;
    struct stream_pair p = open_pair();
    assert_int_equal(sley_await(sley_printf(NULL, "text")), -EBADF);
    if (HAS_POSIX) /* On Windows that is half of a character, and no error. */
        assert_int_equal(sley_await(sley_printf(p.writer, "a%lc", (wint_t)0xD800)), -EILSEQ);
    assert_int_equal(sley_await(sley_stream_shutdown(p.writer)), 0);
    assert_int_equal(sley_await(sley_printf(p.writer, "late")), -EPIPE);
    char byte;
    assert_int_equal(sley_await(sley_read(p.reader, &byte, 1)), 0);
    stream_pair_close(&p);
}

RUN_TESTS(cmocka_unit_test(text_is_formatted_when_the_op_is_made),
          cmocka_unit_test(long_text_is_not_cut), cmocka_unit_test(failure_writes_nothing))
