/* sley::coro: awaits, depth, cancels, combinators, and its place among the ops of C. */
#include "typed.hpp"

extern "C" {
#include "support/reports.h"
}

#include <span>

namespace
{

using sley::coro;

coro<int> number(int n) { co_return n; }

coro<std::string> later(std::string text)
{
    co_await sley::yield();
    co_return text;
}

coro<token> token_after(sley_op *wait, const char *name)
{
    co_await wait; /* A cancel only makes this give -ECANCELED, so the coroutine succeeds anyway. */
    co_return make_token(name);
}

coro<void> forever()
{
    token held = make_token("unwound");
    for (;;)
        co_await sley::sleep(10min);
}

coro<int> throwing()
{
    co_await sley::yield();
    throw std::runtime_error("broken");
}

void a_coroutine_awaits_any_kind_of_op(void ** /*state*/)
{
    auto body = []() -> coro<std::string> {
        check_equal(co_await sley_ready(-EDOM), -EDOM);
        check_equal(co_await static_cast<sley_op *>(nullptr), -ENOMEM);
        check_equal(co_await sley::task([] { return sley_await(sley_yield()) + 3; }), 3);
        check_equal(co_await number(-5), -5);
        check_equal(co_await sley::on(sley::this_loop(), sley::timeout(10min, number(4))), 4);
        co_await sley::sleep(1us);
        coro<std::string> kept = later("two");
        std::string first = co_await later("one");
        co_return first + co_await kept;
    };
    assert_string_equal(sley::await(body).c_str(), "onetwo");
}

void each_await_of_one_expression_has_its_own_result(void ** /*state*/)
{
    auto body = []() -> coro<void> {
        auto digits = [](ssize_t tens, ssize_t ones) { return tens * 10 + ones; };
        ssize_t at_once = digits(co_await sley_ready(1), co_await sley_ready(2));
        check_equal(at_once, 12);
        ssize_t waited =
            digits(co_await sley::timeout(10min, sley_yield()), co_await sley_ready(3));
        check_equal(waited, 3);
        ssize_t mixed = digits(co_await sley_ready(4), co_await sley_yield());
        check_equal(mixed, 40);
    };
    sley::await(body);
}

void a_call_runs_the_coroutine_that_its_callable_returns(void ** /*state*/)
{
    auto body = [text = std::string(40, 'x')]() -> coro<size_t> {
        co_await sley::yield();
        co_return text.size();
    };
    assert_int_equal(sley_await(sley::task(1 << 18, body)), 40);
    assert_int_equal(sley::await(sley::blocking(body)), 40);
    assert_string_equal(thrown_by(sley::call(throwing)).c_str(), "broken");
    sley::active_object<std::string> object("kept");
    auto method = [](std::string &text) -> coro<std::string> { co_return text; };
    assert_string_equal(sley::await(object.call(method)).c_str(), "kept");
}

void c_code_gets_an_integer_or_an_errno(void ** /*state*/)
{
    assert_int_equal(sley_await(number(7)), 7);
    assert_int_equal(sley_await(sley::timeout(10min, number(8))), 8);
    assert_int_equal(sley_await(later("dropped")), 0);
    assert_int_equal(sley_await(sley_all_ok(number(-EDOM), sley_sleep(AGES))), -EDOM);
    assert_int_equal(sley_await(sley_any_of(forever(), later("wins"))), 1);
    assert_trace("unwound");
    assert_int_equal(sley_await(throwing()), -ENOTRECOVERABLE);
    assert_logged_once("broken");
}

void an_exception_reaches_the_awaiter(void ** /*state*/)
{
    auto outer = []() -> coro<int> { co_return co_await throwing() + 1; };
    assert_string_equal(thrown_by(outer).c_str(), "broken");
    assert_string_equal(thrown_by(sley::all_of(number(1), throwing())).c_str(), "broken");
    assert_string_equal(thrown_by(sley::all_ok(forever(), throwing())).c_str(), "broken");
    assert_string_equal(thrown_by(sley::any_of(forever(), throwing())).c_str(), "broken");
    assert_string_equal(thrown_by(sley::spawn(throwing())).c_str(), "broken");
    assert_string_equal(thrown_by(sley::all_ok(forever(), sley::any_of(throwing()))).c_str(),
                        "broken");
    assert_trace("unwound unwound unwound");
    assert_int_equal(sley::await(sley::any_ok(throwing(), sley::sleep(1ms))).index(), 1);
}

void one_that_never_starts_is_destroyed(void ** /*state*/)
{
    auto holding = [](token) -> coro<void> {
        trace("ran");
        co_return;
    };
    (void)holding(make_token("dropped"));
    sley_discard(holding(make_token("discarded")));
    sley_discard(sley::timeout(1s, holding(make_token("wrapped"))));
    assert_int_equal(sley::await(sley::any_of(number(1), holding(make_token("skipped")))).index(),
                     0);
    assert_trace("dropped discarded wrapped skipped");

    coro<int> once = number(1);
    assert_int_equal(sley::await(once), 1);
    coro<int> empty;
    assert_int_equal(error_of(empty), -EINVAL);
    assert_logged_once("runs once");
}

coro<long> chain(long depth)
{
    if (depth == 0) {
        co_await sley::yield();
        co_return 0;
    }
    co_return co_await chain(depth - 1) + 1;
}

coro<long> chain_of_timeouts(long depth)
{
    if (depth == 0)
        co_return 0;
    co_return co_await sley::timeout(10min, chain_of_timeouts(depth - 1)) + 1;
}

coro<long> ready_awaits(long count)
{
    long sum = 0;
    for (long i = 0; i < count; i++)
        sum += co_await number(1) + co_await sley_ready(1);
    co_return sum;
}

void no_depth_or_length_grows_the_stack(void ** /*state*/)
{
    constexpr long many = UNDER_SANITIZER ? 20000 : 200000;
    auto on_small_stack = [](coro<long> body) {
        return sley::await(sley::call(128 * 1024, [&] { return sley::await(body); }));
    };
    assert_int_equal(on_small_stack(chain(many)), many);
    assert_int_equal(on_small_stack(ready_awaits(many)), 2 * many);
    assert_int_equal(on_small_stack(chain_of_timeouts(many / 4)), many / 4);
}

void one_that_never_waits_lets_others_run(void ** /*state*/)
{
    auto busy = []() -> coro<void> {
        for (;;)
            co_await sley::checked(sley_ready(0));
    };
    assert_int_equal(error_of(sley::timeout(1ms, busy)), -ETIMEDOUT);
}

void a_cancel_unwinds_a_frame_that_waits_and_is_not_logged(void ** /*state*/)
{
    auto outer = []() -> coro<void> {
        try {
            co_await forever();
        } catch (const sley::cancelled &) {
            trace("caught");
        }
        check(sley_cancelled());
        check_equal(co_await sley_yield(), -ECANCELED);
        co_await sley::shield(10min, later("clean-up"));
        trace("cleaned");
        co_await sley::sleep(10min);
    };
    auto running = sley::spawn(outer);
    running.cancel();
    assert_trace("");
    assert_int_equal(error_of(running), -ECANCELED);
    assert_trace("unwound caught cleaned");
    assert_int_equal(park_then_cancel(forever()), -ECANCELED);
    assert_int_equal(error_of(sley::timeout(1us, forever())), -ETIMEDOUT);
    assert_trace("unwound unwound");
}

void all_of_gives_a_tuple_and_any_of_a_variant(void ** /*state*/)
{
    auto body = []() -> coro<void> {
        auto [text, raw, nothing, owned] = co_await sley::all_of(
            later("text"), sley_ready(-EDOM), sley::sleep(1us), token_after(sley_yield(), "freed"));
        static_assert(std::is_same_v<decltype(nothing), std::monostate>);
        check(text == "text" && raw == -EDOM && owned);

        std::variant<std::monostate, std::string, std::string> first =
            co_await sley::any_of(sley::sleep(10min), later("one"), later("two"));
        check(first.index() == 1 && std::get<1>(first) == "one");
    };
    sley::await(body);
    assert_trace("freed");
}

void the_forms_for_ranges_keep_the_order(void ** /*state*/)
{
    std::vector<coro<std::string>> texts;
    texts.reserve(40);
    for (int i = 0; i < 40; i++)
        texts.push_back(later(std::to_string(i)));
    std::vector<std::string> all = sley::await(sley::all_of(std::move(texts)));
    assert_true(all.size() == 40 && all[0] == "0" && all[39] == "39");

    std::array<int, 2> both = sley::await(sley::all_of(std::array{number(1), number(2)}));
    assert_true(both[0] == 1 && both[1] == 2);

    std::vector<sley_op *> rivals = {sley_sleep(AGES), sley_ready(5)};
    auto [index, value] = sley::await(sley::any_of(std::span(rivals)));
    assert_true(index == 1 && value == 5);

    std::vector<sley::spawned<int>> started;
    started.push_back(sley::spawn(number(3)));
    assert_int_equal(sley::await(sley::all_of(started)).at(0), 3);
    assert_true(sley::await(sley::all_of(std::vector<coro<int>>())).empty());
    assert_int_equal(error_of(sley::any_of(std::vector<coro<int>>())), -EINVAL);
}

void a_losers_value_is_destroyed_unless_into_keeps_it(void ** /*state*/)
{
    std::optional<token> kept;
    sley::result<std::string> failed;
    auto won = sley::await(sley::any_of(token_after(sley_sleep(AGES), "lost"),
                                        sley::into(&kept, token_after(sley_sleep(AGES), "kept")),
                                        sley::into(failed, later("cancelled")), number(1)));
    assert_int_equal(won.index(), 3);
    assert_trace("lost");
    assert_true(kept && *kept);
    assert_int_equal(failed.error(), -ECANCELED);
    kept.reset();
    assert_trace("kept");
}

void a_lambdas_captures_live_as_long_as_its_coroutine(void ** /*state*/)
{
    auto lambda = [](const char *name) {
        return [held = make_token(name)]() -> coro<std::string> {
            co_await sley::yield();
            trace("saw-%s", held.get());
            co_return held.get();
        };
    };
    assert_int_equal(sley::start(lambda("a")), 0);
    assert_int_equal(sley_start(sley::task(lambda("b"))), 0);
    auto spawned = sley::spawn(lambda("c"));
    auto group = sley::all_of(lambda("d"));
    assert_trace("");
    assert_string_equal(sley::await(spawned).c_str(), "c");
    assert_trace("saw-a a saw-b b saw-c c");
    assert_string_equal(std::get<0>(sley::await(group)).c_str(), "d");
    assert_trace("saw-d");
}

void a_spawn_keeps_the_outcome_whether_or_not_it_had_to_wait(void ** /*state*/)
{
    auto at_once = [](bool throws) -> coro<token> {
        if (throws)
            throw std::runtime_error("at once");
        co_return make_token("value");
    };
    sley::spawned<token> handle = sley::spawn(at_once(false));
    assert_true(handle.done());
    handle = sley::spawn(at_once(true));
    assert_trace("value");
    assert_string_equal(thrown_by(handle).c_str(), "at once");
    (void)sley::spawn(at_once(true));
    assert_logged_once("at once");

    auto parent = []() -> coro<void> {
        (void)sley::spawn(token_after(sley_sleep(AGES), "younger"));
        co_await forever();
    };
    auto both = [&]() -> coro<void> {
        auto older = sley::spawn(parent());
        sley_scope_cancel(0);
        co_return;
    };
    (void)error_of(sley::scoped(both));
    assert_trace("unwound younger");
}

void scopes_and_context_are_inherited(void ** /*state*/)
{
    static int key;
    auto child = []() -> coro<void> {
        co_await sley::yield();
        trace("%s", static_cast<const char *>(sley_context(&key)));
    };
    auto parent = [&]() -> coro<int> {
        co_await sley::yield();
        co_return sley::start(child());
    };
    char value[] = "inherited";
    assert_int_equal(sley::await(sley::with(&key, value, parent)), 0);
    assert_trace("inherited");

    auto failing = []() -> coro<int> {
        sley::start(forever());
        co_return co_await throwing();
    };
    assert_string_equal(thrown_by(sley::scoped(failing)).c_str(), "broken");
    assert_trace("unwound");
}

void a_scope_guard_needs_a_stack(void ** /*state*/)
{
    auto guarded = []() -> coro<int> {
        token local = make_token("local");
        sley::scope guard;
        sley::start(forever());
        co_return co_await throwing();
    };
    assert_string_equal(thrown_by(sley::with_stack(guarded)).c_str(), "broken");
    assert_trace("unwound local");
    assert_int_equal(error_of(guarded), -EDEADLK);
    assert_logged_once("sley::with_stack");
    assert_trace("local");
}

void coroutines_share_a_lock_and_a_channel_on_a_pool(void ** /*state*/)
{
    sley_mutex mutex = {};
    long count = 0;
    sley::chan<std::string> texts(2);
    auto producer = [&]() -> coro<int> {
        for (int i = 0; i < 100; i++) {
            auto guard = co_await sley::lock(mutex);
            co_await texts.send(std::string(100, 'x'));
            count++;
        }
        co_return 100;
    };
    auto consumer = [&]() -> coro<size_t> {
        size_t size = 0;
        for (int i = 0; i < 200; i++)
            size += (co_await texts.recv()).size();
        co_return size;
    };
    sley::pool pool = sley::make_pool(2);
    for (int i = 0; i < 100; i++)
        (void)sley::spawn_on(pool, later("a handle may go first"));
    auto [a, b, size] = sley::await(
        sley::all_of(sley::spawn_on(pool, producer()), sley::on(pool, producer), consumer));
    assert_true(a + b == count && count == 200 && size == 20000);
}

coro<void> echo(sley_stream *s)
{
    for (std::string_view input; !(input = co_await sley::peek(s)).empty();) {
        std::string copy(input);
        sley::consume(s, input.size());
        co_await sley::write(s, std::move(copy));
    }
}

void a_server_runs_a_coroutine_for_each_connection(void ** /*state*/)
{
    sley::listener listener = sley::listen("127.0.0.1:0");
    auto client = [&]() -> coro<std::string> {
        sley::stream s = co_await sley::connect(sley::to_string(sley::local_addr(listener)));
        co_await sley::write(s, "ping\n");
        for (int i = 0; i < 1000; i++) /* Enough that the turn ends before one of them. */
            check((co_await sley::peek(s, 5)) == "ping\n");
        char line[16];
        co_return std::string((co_await sley::read_line(s, std::span(line))).value());
    };
    auto ended = sley::await(sley::any_of(sley::serve(listener, echo), client));
    assert_string_equal(std::get<1>(ended).c_str(), "ping");
}

coro<void> outer_of_the_dump() { co_await forever(); }

void a_dump_shows_the_chain_and_what_it_awaits(void ** /*state*/)
{
    auto running = sley::spawn(sley::named("sleeper", outer_of_the_dump()));
    std::string dump = dump_text(sley_dump);
    running.cancel();
    assert_int_equal(error_of(running), -ECANCELED);
    assert_trace("unwound");
    size_t at = 0;
    for (const char *part : {"sleeper", "waiting", "forever", "outer_of_the_dump", "sleep: due"})
        if ((at = dump.find(part, at)) == dump.npos)
            fail_msg("no \"%s\" in %s", part, dump.c_str());
}

void a_simulation_runs_coroutines_on_its_own_clock(void ** /*state*/)
{
    sley_loop_options options = {};
    options.backend = "sim";
    assert_int_equal(sley_loop_close(), 0);
    assert_int_equal(sley_loop_open(&options), 0);
    auto began = sley::loop_clock::now();
    sley::pool pool = sley::make_pool(2);
    assert_int_equal(error_of(sley::on(pool, sley::timeout(25min, forever()))), -ETIMEDOUT);
    assert_true(sley::loop_clock::now() - began >= 25min);
    assert_trace("unwound");
}

} // namespace

RUN_TESTS(cmocka_unit_test(a_coroutine_awaits_any_kind_of_op),
          cmocka_unit_test(each_await_of_one_expression_has_its_own_result),
          cmocka_unit_test(a_call_runs_the_coroutine_that_its_callable_returns),
          cmocka_unit_test(c_code_gets_an_integer_or_an_errno),
          cmocka_unit_test(an_exception_reaches_the_awaiter),
          cmocka_unit_test(one_that_never_starts_is_destroyed),
          cmocka_unit_test(no_depth_or_length_grows_the_stack),
          cmocka_unit_test(one_that_never_waits_lets_others_run),
          cmocka_unit_test(a_cancel_unwinds_a_frame_that_waits_and_is_not_logged),
          cmocka_unit_test(all_of_gives_a_tuple_and_any_of_a_variant),
          cmocka_unit_test(the_forms_for_ranges_keep_the_order),
          cmocka_unit_test(a_losers_value_is_destroyed_unless_into_keeps_it),
          cmocka_unit_test(a_lambdas_captures_live_as_long_as_its_coroutine),
          cmocka_unit_test(a_spawn_keeps_the_outcome_whether_or_not_it_had_to_wait),
          cmocka_unit_test(scopes_and_context_are_inherited),
          cmocka_unit_test(a_scope_guard_needs_a_stack),
          cmocka_unit_test(coroutines_share_a_lock_and_a_channel_on_a_pool),
          cmocka_unit_test(a_server_runs_a_coroutine_for_each_connection),
          cmocka_unit_test(a_dump_shows_the_chain_and_what_it_awaits),
          cmocka_unit_test(a_simulation_runs_coroutines_on_its_own_clock))
