/* sley.hpp: lambdas as tasks, callbacks and handlers, and owning handles. */
#include <sley/sley.hpp>

#include <memory>
#include <stdexcept>
#include <string>

#include "support/harness.h" /* Last, since cmocka's macro `fail` breaks the standard streams. */

namespace
{

bool refuse_memory;

/* A capture that cannot be copied, and traces its end. */
auto token()
{
    auto end = [](const char *word) { trace("%s", word); };
    return std::unique_ptr<const char, decltype(end)>("freed", end);
}

auto traced()
{
    return [owned = token()](auto... result) {
        trace("ran%s", (... || (result < 0)) ? "-failed" : "");
    };
}

sley_executor *here() { return sley_loop_executor(sley_this_loop()); }

void the_variadic_combinators_take_their_ops_in_order(void ** /*state*/)
{
    auto gives = [](int result) {
        trace("%d", result);
        return sley::task([=] { return result; });
    };
    assert_int_equal(sley_await(sley_all_of(gives(1), gives(-2), gives(3))), -2);
    assert_trace("1 -2 3");
    assert_int_equal(sley_await(sley_any_of(sley_sleep(AGES), gives(4))), 1);
    assert_int_equal(sley_await(sley_all_ok(sley_sleep(AGES), gives(-5))), -5);
    assert_int_equal(sley_await(sley_any_ok(gives(-6), sley_all_of(sley_yield()))), 1);
    assert_int_equal(
        sley_await(sley_sequence(gives(7), sley::task([a = 3, b = 5] { return a + b; }))), 8);
    assert_null(sley_all_of(sley_yield(), nullptr));
    assert_trace("4 -5 -6 7");
}

void a_task_is_freed_once_however_it_ends(void ** /*state*/)
{
    assert_int_equal(sley_await(sley::task(traced())), 0);
    assert_trace("ran freed");
    assert_int_equal(sley_await(sley::task(1 << 20, traced())), 0);
    assert_trace("ran freed");
    assert_int_equal(sley_await(sley::blocking(traced())), 0);
    assert_trace("ran freed");

    sley_discard(sley::task(traced()));
    assert_trace("freed");
    assert_null(sley_all_of(sley::task(traced()), nullptr));
    assert_trace("freed");
    assert_int_equal(sley_await(sley_any_of(sley::task([] {}), sley::task(traced()))), 0);
    assert_trace("freed");
    assert_int_equal(sley_await(sley::task(SIZE_MAX, traced())), -EINVAL);
    assert_trace("freed");
    assert_int_equal(sley_start_on(nullptr, sley::task(traced())), -EINVAL);
    assert_trace("freed");
    assert_int_equal(log_take(""), 2);
}

void the_captures_of_a_task_may_await_as_they_end(void ** /*state*/)
{
    auto end = [](const char *) { trace("%zd", sley_await(sley_sleep(SLEY_US(10)))); };
    std::unique_ptr<const char, decltype(end)> owned("", end);
    assert_int_equal(sley_start(sley::task([owned = std::move(owned)] {})), 0);
    sley_run();
    assert_trace("0");
}

void a_callback_is_freed_once_whether_it_runs_or_is_refused(void ** /*state*/)
{
    assert_int_equal(sley::post(here(), traced()), 0);
    assert_int_equal(sley::defer(here(), traced()), 0);
    assert_trace("");
    sley_run();
    assert_trace("ran freed ran freed");
    assert_int_equal(sley_await(sley::task([] { return sley::dispatch(here(), traced()); })), 0);
    assert_trace("ran freed");

    sley::executor closed(sley_executor_ref(here()));
    sley_loop_close();
    assert_int_equal(sley::post(closed.get(), traced()), -ESHUTDOWN);
    assert_int_equal(sley::defer(closed.get(), traced()), -ESHUTDOWN);
    assert_int_equal(sley::dispatch(closed.get(), traced()), -ESHUTDOWN);
    assert_trace("freed freed freed");
    assert_int_equal(log_take("closed"), 3);
}

void a_handler_runs_and_is_freed_once(void ** /*state*/)
{
    assert_int_equal(sley_await(sley::then(sley_yield(), traced())), 0);
    assert_trace("ran freed");
    sley_discard(sley::then(sley_yield(), traced()));
    assert_trace("ran-failed freed");
    assert_null(sley::then(nullptr, traced()));
    assert_trace("ran-failed freed");
}

void without_memory_nothing_is_lost(void ** /*state*/)
{
    if (UNDER_TSAN)
        skip();
    sley_op *first = sley::task(traced());
    refuse_memory = true;
    sley_op *task = sley::task(traced());
    int posted = sley::post(here(), traced());
    sley_op *then = sley::then(first, traced());
    refuse_memory = false;
    assert_null(task);
    assert_int_equal(posted, -ENOMEM);
    assert_null(then);
    assert_trace("freed freed freed ran-failed freed");
}

void an_exception_fails_its_task_and_is_logged(void ** /*state*/)
{
    auto throwing = [](auto exception) {
        return sley_await(sley::task([=, owned = token()] {
            sley_await(sley_yield());
            throw decltype(exception)(exception);
        }));
    };
    assert_int_equal(throwing(std::runtime_error("100%s wrong")), -ENOTRECOVERABLE);
    assert_logged_once("100%s wrong");
    assert_int_equal(throwing(std::bad_alloc()), -ENOMEM);
    /* On Windows the system's category has other numbers than errno. */
    const auto &category = HAS_POSIX ? std::system_category() : std::generic_category();
    assert_int_equal(throwing(std::system_error(EPIPE, category)), -EPIPE);
    assert_int_equal(throwing(std::system_error(0, std::generic_category())), -ENOTRECOVERABLE);
    assert_int_equal(throwing(7), -ENOTRECOVERABLE);
    assert_int_equal(log_take("an exception left"), 4);
    assert_trace("freed freed freed freed freed");
}

void an_exception_in_a_callback_is_logged_and_the_loop_goes_on(void ** /*state*/)
{
    sley::post(here(), [owned = token()] { throw std::runtime_error("posted"); });
    sley_start(sley::then(sley_yield(),
                          [owned = token()](ssize_t) { throw std::runtime_error("handled"); }));
    sley_run();
    assert_logged_once("posted");
    assert_logged_once("handled");
    assert_trace("freed freed");
}

void a_handle_closes_what_it_owns_once(void ** /*state*/)
{
    {
        sley::op first(sley::task(traced())), second(sley::task(traced()));
        first = std::move(second);
        assert_trace("freed");
        sley::op third(std::move(first));
        assert_true(bool(third));
        assert_trace("");
    }
    assert_trace("freed");
    sley::op released(sley::task(traced()));
    assert_int_equal(sley_await(released.release()), 0);
    assert_false(bool(released));
    assert_trace("ran freed");
}

void a_lambda_serves_connections_that_handles_own(void ** /*state*/)
{
    sley::listener listener;
    sley_addr addr;
    char address[SLEY_ADDR_TEXT], text[8] = "";
    assert_int_equal(sley_listen(listener.out(), "127.0.0.1:0", nullptr), 0);
    assert_int_equal(sley_listener_addr(listener.get(), &addr), 0);
    sley_addr_format(&addr, address);
    sley::future server(sley_spawn(sley::serve(
        listener.get(), [greeting = std::string("hello"), owned = token()](sley_stream *s) {
            return sley_await(sley_write(s, greeting.data(), greeting.size()));
        })));
    sley::stream client;
    for (int i = 0; i < 2; i++) {
        assert_int_equal(sley_await(sley_connect(client.out(), address, nullptr)), 0);
        assert_int_equal(sley_await(sley_read_exact(client.get(), text, 5)), 5);
        assert_string_equal(text, "hello");
    }
    assert_trace("");
    assert_int_equal(sley_future_stop(server.get()), -ECANCELED);
    assert_trace("freed");
}

} // namespace

#if !UNDER_TSAN /* Its runtime defines this, and allows no second definition. */
void *operator new(size_t size, const std::nothrow_t & /*unused*/) noexcept
{
    return refuse_memory ? nullptr : operator new(size);
}
#endif

RUN_TESTS(cmocka_unit_test(the_variadic_combinators_take_their_ops_in_order),
          cmocka_unit_test(a_task_is_freed_once_however_it_ends),
          cmocka_unit_test(the_captures_of_a_task_may_await_as_they_end),
          cmocka_unit_test(a_callback_is_freed_once_whether_it_runs_or_is_refused),
          cmocka_unit_test(a_handler_runs_and_is_freed_once),
          cmocka_unit_test(without_memory_nothing_is_lost),
          cmocka_unit_test(an_exception_fails_its_task_and_is_logged),
          cmocka_unit_test(an_exception_in_a_callback_is_logged_and_the_loop_goes_on),
          cmocka_unit_test(a_handle_closes_what_it_owns_once),
          cmocka_unit_test(a_lambda_serves_connections_that_handles_own))
