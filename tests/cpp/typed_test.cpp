/* Typed ops without coroutines, as C++17 has them: calls, futures, channels, guards and sockets. */
#include <thread>

#include "typed.hpp"

namespace
{

void tasks_and_blocking_calls_return_any_movable_type(void ** /*state*/)
{
    assert_string_equal(sley::await(sley::task([] { return std::string("text"); })).c_str(),
                        "text");
    assert_false(sley::await(sley::call([] { return false; })));
    assert_int_equal(sley::await(sley::call([] { return -1; })), -1);
    assert_string_equal(sley::await(sley::blocking([] { return make_token("freed"); })).get(),
                        "freed");
    assert_trace("freed");
    auto broken = [] { throw std::runtime_error("broken"); };
    assert_string_equal(thrown_by(sley::call(broken)).c_str(), "broken");
    assert_string_equal(thrown_by(sley::call_blocking(broken)).c_str(), "broken");
}

void a_future_keeps_its_value_through_a_cancelled_wait(void ** /*state*/)
{
    sley_event go = {};
    auto value = sley::spawn([&] {
        sley::await(sley_event_wait(&go));
        return make_token("taken");
    });
    assert_int_equal(error_of(sley::timeout(1us, value)), -ETIMEDOUT);
    sley_event_set(&go, 0);
    assert_true(sley::await(value) != nullptr);
    assert_trace("taken");
    assert_int_equal(error_of(value), -EINVAL);
    assert_logged_once("only once");
}

void a_call_runs_once(void ** /*state*/)
{
    auto once = sley::call([] { return make_token("first"); });
    assert_int_equal(error_of(once), 0);
    assert_trace("first");
    assert_int_equal(error_of(once), -EINVAL);
    assert_logged_once("runs once");
}

/* Both futures end while this thread is busy, so the loser's wait can no longer be cancelled. */
void a_future_that_loses_a_race_keeps_its_value(void ** /*state*/)
{
    sley::pool pool = sley::make_pool(1);
    sley_event go = {};
    auto body = [&] { return sley::await(sley_event_wait(&go)), std::string(40, 'x'); };
    auto a = sley::spawn_on(pool, body);
    auto b = sley::spawn_on(pool, body);
    auto race = sley::spawn(sley::any_of(sley::attempt(a), sley::timeout(10min, b)));
    std::atomic<bool> ended{false};
    sley_event_set(&go, 0);
    sley::start_on(pool, [&] {
        while (!a.done() || !b.done())
            sley::await(sley::yield());
        ended = true;
    });
    while (!ended)
        std::this_thread::yield();
    assert_int_equal(sley::await(sley::await(race).index() == 0 ? b : a).size(), 40);
}

void a_group_fails_with_the_exception_that_decided_it(void ** /*state*/)
{
    auto after = [](sley_op *wait, const char *text) {
        return sley::call([wait, text] {
            sley::await(wait);
            throw std::runtime_error(text);
        });
    };
    auto cause = sley::all_ok(after(sley_sleep(AGES), "effect"), after(sley_yield(), "cause"));
    assert_string_equal(thrown_by(cause).c_str(), "cause");
    auto last = sley::any_ok(after(sley_ready(0), "first"), after(sley_yield(), "last"));
    assert_string_equal(thrown_by(last).c_str(), "last");
}

void into_does_not_hide_the_failure_of_an_op_of_c(void ** /*state*/)
{
    ssize_t kept = 0;
    sley::await(sley::into(&kept, sley_ready(-EIO)));
    assert_int_equal(kept, -EIO);
    assert_int_equal(error_of(sley::all_ok(sley::into(&kept, sley_ready(-EDOM)), sley::yield())),
                     -EDOM);
    auto race = sley::any_of(sley::into(&kept, sley_sleep(AGES)), sley::sleep(10min));
    assert_int_equal(error_of(sley::timeout(1us, race)), -ETIMEDOUT);
}

void a_future_that_nobody_awaits_frees_its_value_and_logs_its_exception(void ** /*state*/)
{
    (void)sley::spawn([] { return make_token("at-once"); });
    (void)sley::spawn([] { return sley::await(sley::yield()), make_token("later"); });
    (void)sley::spawn([] { throw std::runtime_error("unseen"); });
    sley::await(sley_scope_wait());
    assert_trace("at-once later");
    assert_logged_once("unseen");
}

void an_active_objects_methods_give_values(void ** /*state*/)
{
    struct journal {
        std::string text;
        std::string add(const std::string &more) { return text += more; }
    };
    sley::active_object<journal> object;
    assert_string_equal(sley::await(object.call(&journal::add, "a")).c_str(), "a");
    assert_int_equal(sley::await(object.call([](journal &j) { return j.text.size(); })), 1);
    assert_true(thrown_by(object.call([](journal &) { throw std::runtime_error("no"); })) == "no");
}

void a_channel_moves_or_copies_and_destroys_what_is_left(void ** /*state*/)
{
    sley::chan<std::string> texts(2);
    const std::string text(100, 'x');
    sley::await(sley::all_of(texts.send(text), texts.send("second")));
    assert_int_equal(texts.try_send(text), -EAGAIN);
    texts.close();
    assert_true(sley::await(texts.recv()) == text && *texts.try_recv() == "second");
    assert_int_equal(error_of(texts.recv()), -EPIPE);
    {
        sley::chan<token> tokens(1);
        sley::await(tokens.send(make_token("left")));
        token mine = make_token("mine");
        assert_int_equal(error_of(sley::timeout(1us, tokens.send_from(mine))), -ETIMEDOUT);
        assert_int_equal(error_of(sley::timeout(1us, tokens.send(make_token("unsent")))),
                         -ETIMEDOUT);
        assert_trace("unsent");
    }
    assert_trace("mine left");
    assert_int_equal(sley::chan<int>::create(0).error(), -EINVAL);
    assert_logged_once("capacity");
}

void a_receive_that_loses_a_race_takes_nothing(void ** /*state*/)
{
    struct alignas(64) wide {
        std::string text;
    };
    sley::chan<wide> a(1);
    sley::chan<int> b(1);
    auto race = sley::spawn(sley::any_of(a.recv(), b.recv()));
    assert_true(a.try_send(wide{"first"}) == 0 && b.try_send(2) == 0);
    assert_string_equal(std::get<0>(sley::await(race)).text.c_str(), "first");
    assert_int_equal(b.try_recv().value(), 2);
}

void a_scope_guard_joins_and_cancels_first_if_it_unwinds(void ** /*state*/)
{
    auto block = [](bool throws) {
        token local = make_token("local");
        sley::scope guard;
        sley::start(
            [=] { trace("%d", error_of(sley::sleep(throws ? 10min : 1us)) == -ECANCELED); });
        if (throws)
            throw std::runtime_error("broken");
    };
    block(false);
    assert_trace("0 local");
    assert_true(thrown_by([&] { block(true); }) == "broken");
    assert_trace("1 local");
}

void a_lock_is_given_up_with_its_guard_even_if_its_group_fails(void ** /*state*/)
{
    sley_mutex mutex = {};
    sley_rwlock shared = {};
    sley_semaphore units = {};
    sley_semaphore_release(&units, 1);
    auto all = [&] {
        return sley::all_of(sley::lock(mutex), sley::write_lock(shared), sley::acquire(units));
    };
    assert_int_equal(error_of(sley::all_of(all(), sley::fail_with(-EDOM))), -EDOM);
    {
        auto guards = sley::await(all);
        assert_int_equal(
            error_of(sley::timeout(1us, sley::any_of(sley::lock(mutex), sley::read_lock(shared),
                                                     sley::acquire(units)))),
            -ETIMEDOUT);
    }
    assert_true(sley::await(sley::read_lock(shared)) && sley_semaphore_try_acquire(&units, 1));
    assert_true(sley::await(sley::lock(mutex)).get() == &mutex);
}

void times_are_rounded_up_and_saturate(void ** /*state*/)
{
    assert_int_equal(sley::any_duration(1.5ns).ns, 2);
    assert_int_equal(sley::any_duration(std::chrono::hours::max()).ns, SLEY_FOREVER);
    auto never = std::chrono::steady_clock::time_point::max();
    auto soon = std::chrono::steady_clock::now() + 1ms;
    assert_int_equal(error_of(sley::timeout(soon, sley::sleep_until(never))), -ETIMEDOUT);
    assert_true(std::chrono::steady_clock::now() >= soon);
    assert_int_equal(sley::await(sley::timeout(1us, sley_sleep(AGES))), -ETIMEDOUT);
    assert_int_equal(error_of(sley::timeout(1us, sley_sleep(AGES))), -ETIMEDOUT);

    sley::timer timer(10min);
    auto wait = sley::spawn(timer.wait());
    assert_int_equal(timer.expires_at(std::chrono::system_clock::now()), 1);
    assert_int_equal(error_of(wait), -ECANCELED);
    assert_int_equal(sley::await(timer.tick(10min)), 1);
}

void sockets_take_handles_and_views(void ** /*state*/)
{
    sley::listener listener = sley::listen("127.0.0.1:0");
    auto [client, server] = sley::await(sley::all_ok(
        sley::connect(sley::to_string(sley::local_addr(listener))), sley::accept(listener)));
    auto kept = sley::write(client, std::string(40, 'x') + ";");
    assert_int_equal(sley::await(kept), 41);
    sley::await(sley::write(client, "end"));
    sley::await(sley::shutdown(client));
    std::array<char, 64> space = {};
    assert_int_equal(sley::await(sley::read_until(server, space, ";")), 41);
    assert_int_equal(sley::await(sley::read_exact(server, {space.data(), 3})), 3);
    assert_int_equal(sley::await(sley::read(server, space)), 0);
    assert_int_equal(error_of(sley::write(client, {space.data(), 1})), -EPIPE);
    assert_int_equal(error_of(sley::connect(std::string_view("127.0.0.1:1\0x", 13))), -EINVAL);
    assert_logged_once("zero byte");

    sley::udp socket = sley::open_udp("127.0.0.1:0");
    sley::await(sley::send(socket, std::vector<uint16_t>{1, 2}, sley::local_addr(socket)));
    assert_int_equal(sley::await(sley::recv(socket, space)), 4);
}

} // namespace

RUN_TESTS(cmocka_unit_test(tasks_and_blocking_calls_return_any_movable_type),
          cmocka_unit_test(a_future_keeps_its_value_through_a_cancelled_wait),
          cmocka_unit_test(a_call_runs_once),
          cmocka_unit_test(a_future_that_loses_a_race_keeps_its_value),
          cmocka_unit_test(a_group_fails_with_the_exception_that_decided_it),
          cmocka_unit_test(into_does_not_hide_the_failure_of_an_op_of_c),
          cmocka_unit_test(a_future_that_nobody_awaits_frees_its_value_and_logs_its_exception),
          cmocka_unit_test(an_active_objects_methods_give_values),
          cmocka_unit_test(a_channel_moves_or_copies_and_destroys_what_is_left),
          cmocka_unit_test(a_receive_that_loses_a_race_takes_nothing),
          cmocka_unit_test(a_scope_guard_joins_and_cancels_first_if_it_unwinds),
          cmocka_unit_test(a_lock_is_given_up_with_its_guard_even_if_its_group_fails),
          cmocka_unit_test(times_are_rounded_up_and_saturate),
          cmocka_unit_test(sockets_take_handles_and_views))
