/* Coroutines under -fno-exceptions, where an await that fails ends its coroutine. */
#include "typed.hpp"

namespace
{

using sley::coro;

coro<int> fails_at(sley_op *step)
{
    token local = make_token("inner");
    co_await sley::checked(step);
    trace("went-on");
    co_return 1;
}

coro<int> outer(sley_op *step)
{
    token local = make_token("outer");
    co_return co_await fails_at(step) + 1;
}

void a_failure_ends_each_coroutine_up_the_chain(void ** /*state*/)
{
    assert_int_equal(error_of(outer(sley_ready(-EDOM))), -EDOM);
    assert_int_equal(error_of(sley::timeout(1us, outer(sley_sleep(AGES)))), -ETIMEDOUT);
    assert_int_equal(sley_await(outer(sley_timeout(1, sley_sleep(AGES)))), -ETIMEDOUT);
    assert_int_equal(error_of(sley::with_stack(outer(sley_ready(-EDOM)))), -EDOM);
    assert_trace("inner outer inner outer inner outer inner outer");
    assert_int_equal(sley::await(outer(sley_yield())), 2);
    assert_trace("went-on inner outer");
}

void attempt_gives_the_failure_as_a_value(void ** /*state*/)
{
    sley::chan<std::string> texts(1);
    auto body = [&]() -> coro<void> {
        co_await texts.send("text");
        texts.close();
        while (auto text = co_await sley::attempt(texts.recv()))
            trace("%s", text->c_str());
        co_await sley::fail_with(-EDOM);
        trace("went-on");
    };
    assert_int_equal(error_of(sley::spawn(body)), -EDOM);
    assert_trace("text");
}

} // namespace

RUN_TESTS(cmocka_unit_test(a_failure_ends_each_coroutine_up_the_chain),
          cmocka_unit_test(attempt_gives_the_failure_as_a_value))
