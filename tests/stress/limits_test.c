/* What is past a limit, or absurdly large, is refused under a cap on memory and on time. */
#include "support/capped.h"
#include "support/framing.h"
#include "support/steps.h"
#include "support/streams.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define MIB(n) ((size_t)(n) << 20)

enum { MOST_STRANDS = 32, MOST_LAYERS = 16 };

static const size_t absurd[] = {(size_t)1 << 46, SSIZE_MAX, SIZE_MAX - 16, SIZE_MAX};

static ssize_t succeed(void *unused) { return (void)unused, 0; }

CAPPED_TEST(too_many_threads_and_too_large_stacks)
{
    sley_pool *pool;
    check_equal(sley_pool_create(&pool, 4097), -EINVAL);
    check(logged("4096"));
    check_equal(sley_pool_create(&pool, INT_MAX), -EINVAL);
    for (size_t i = 0; i < COUNT_OF(absurd); i++) {
        check_equal(sley_blocking_configure(&(sley_blocking_options){.threads = absurd[i]}),
                    -EINVAL);
        check(logged("4096"));
        check_equal(sley_loop_open(&(sley_loop_options){.stack_size = absurd[i]}), -EINVAL);
        check(logged("1 GiB"));
    }
    check_equal(sley_await(sley_stack_size(MIB(1024) + 1, sley_task(succeed, NULL))), -EINVAL);
    check(logged("1 GiB"));
    check_equal(sley_await(sley_stack_size(MIB(1024), sley_task(succeed, NULL))),
                UNDER_SANITIZER || emulator() || !HAS_POSIX ? 0 : -ENOMEM); /* Those have no cap. */
}

CAPPED_TEST(strands_nested_too_deep)
{
    sley_strand *strands[MOST_STRANDS], *refused;
    sley_executor *ex = this_executor();
    for (size_t i = 0; i < MOST_STRANDS; i++) {
        check_equal(sley_strand_create(&strands[i], ex), 0);
        ex = sley_strand_executor(strands[i]);
    }
    check_equal(sley_strand_create(&refused, ex), -E2BIG);
    check(!refused && logged("32 deep"));
    check_equal(sley_await(sley_on(ex, gives(7))), 7);
    for (size_t i = 0; i < MOST_STRANDS; i++)
        sley_strand_destroy(strands[i]);
}

CAPPED_TEST(too_many_layers)
{
    static const sley_layer_class idle;
    sley_stream *a, *b;
    check_equal(sley_stream_pair(&a, &b), 0);
    check_equal(frame_pair(a, b, MOST_LAYERS), 0);
    check_equal(sley_stream_push_layer(a, &idle, NULL), -E2BIG);
    check(logged("16 layers"));
    send_text(a, "deep");
    check(receives(b, "deep"));
    sley_stream_close(a);
    sley_stream_close(b);
}

static void check_refused(sley_op *op)
{
    ssize_t result = sley_await(op);
    check(result == -ENOMEM || result == -EINVAL || result == -E2BIG || result == -EMSGSIZE);
}

/* None may be multiplied or added past SIZE_MAX into something that can be allocated. */
CAPPED_TEST(counts_that_no_memory_could_hold)
{
    sley_stream *a, *b;
    check_equal(sley_stream_pair(&a, &b), 0);
    for (size_t i = UNDER_SANITIZER ? COUNT_OF(absurd) - 1 : 0; i < COUNT_OF(absurd); i++) {
        char bytes[8] = "";
        const void *data;
        sley_channel *channel;
        check_equal(sley_channel_create(&channel, absurd[i], 2), -ENOMEM);
        check_equal(sley_channel_create(&channel, 8, absurd[i]), -ENOMEM);
        check_equal(sley_channel_create(&channel, absurd[i], absurd[i]), -ENOMEM);
        check_refused(sley_task_copy(succeed, bytes, absurd[i]));
        check_refused(sley_read_until(a, bytes, absurd[i], bytes, absurd[i]));
        check_refused(sley_writev(a, &(struct iovec){bytes, 1}, absurd[i]));
        check_refused(sley_peek(a, &data, absurd[i]));
    }
    sley_stream_close(a);
    sley_stream_close(b);
}

CAPPED_TEST(large_reads_take_memory_only_as_bytes_arrive)
{
    sley_stream *a, *b;
    char bytes[8];
    const void *data;
    check_equal(sley_stream_pair(&a, &b), 0);
    send_text(b, "some");
    check_equal(sley_await(sley_peek(a, &data, MIB(16) + 1)), -EMSGSIZE);
    check_equal(sley_await(sley_timeout(SLEY_MS(1), sley_peek(a, &data, MIB(16)))), -ETIMEDOUT);
    for (size_t i = 0; i < 2; i++) {
        sley_op *reads = sley_any_of(sley_read_exact(a, bytes, absurd[i]),
                                     sley_read_until(a, bytes, absurd[i], "\n", 1));
        check_equal(sley_await(sley_timeout(SLEY_MS(1), reads)), -ETIMEDOUT);
    }
    check(receives(a, "some"));
    sley_stream_close(a);
    sley_stream_close(b);
}

CAPPED_TEST(huge_texts_are_refused_with_their_cause)
{
    static char text[MIB(8) + sizeof ":80"];
    memset(text, 'a', MIB(8));
    memcpy(text + MIB(8), ":80", sizeof ":80");
    sley_addr addr;
    sley_stream *s;
    sley_file_info info;
    check_equal(sley_addr_parse(&addr, text), -EINVAL);
    check(logged("the host is too long"));
    check_equal(sley_await(sley_connect(&s, text, NULL)), -EINVAL);
    check(logged("the host is too long"));
    check_equal(sley_await(sley_path_stat(text, &info)), -ENAMETOOLONG);
    check_equal(sley_loop_close(), 0);
    check_equal(sley_loop_open(&(sley_loop_options){.backend = text}), -EINVAL);
    check(strlen(last_line) < 400 && strstr(last_line, "there is no back end \"aaa"));
    check(logged("a:80\": choose io"));
}

RUN_TESTS(cmocka_unit_test(too_many_threads_and_too_large_stacks),
          cmocka_unit_test(strands_nested_too_deep), cmocka_unit_test(too_many_layers),
          cmocka_unit_test(counts_that_no_memory_could_hold),
          cmocka_unit_test(large_reads_take_memory_only_as_bytes_arrive),
          cmocka_unit_test(huge_texts_are_refused_with_their_cause))
