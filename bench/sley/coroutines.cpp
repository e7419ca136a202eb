/* The style of C++ coroutines: shapes in their typed form, and a coroutine for any other's steps.
 */
#include <sley/sley.hpp>

extern "C" {
#include "shapes.h"
}

#include <string>

using namespace std::chrono_literals;
using sley::coro;

namespace
{

long ended;

coro<void> yield_for_ever()
{
    for (;; count_ops(1))
        co_await sley::yield();
}

coro<void> yield()
{
    for (long i = 1; i < given.count; i++)
        CHECK(sley::start(yield_for_ever()) == 0);
    co_await yield_for_ever();
}

coro<long> identity(long number) { co_return number; }

coro<void> join()
{
    for (long i = 0;; i++, count_ops(1)) {
        auto child = sley::spawn(identity(i));
        long value = co_await child;
        CHECK(value == i);
    }
}

coro<long> pass_gate(sley_event &gate, long number)
{
    ended += co_await sley_event_wait(&gate) == 0;
    co_return number;
}

coro<void> futures()
{
    std::vector<sley::spawned<long>> children;
    for (sley_event gate = {};; count_ops(given.count)) {
        long sum = ended = 0;
        sley_event_reset(&gate);
        children.clear();
        for (long i = 0; i < given.count; i++)
            children.push_back(sley::spawn(pass_gate(gate, i)));
        sley_event_set(&gate, 0);
        for (auto &child : children)
            sum += co_await child;
        CHECK(ended == given.count && sum == ended * (ended - 1) / 2);
    }
}

coro<long> sum_leaves(long first, long size)
{
    if (size == 1)
        co_return first;
    std::vector<coro<long>> children;
    children.reserve(FAN_OUT);
    long part = size / FAN_OUT, sum = 0;
    for (long i = 0; i < FAN_OUT; i++)
        children.push_back(sum_leaves(first + i * part, part));
    for (long value : co_await sley::all_of(std::move(children)))
        sum += value;
    co_return sum;
}

coro<void> skynet()
{
    for (;;)
        count_tree(co_await sum_leaves(0, given.count));
}

coro<void> sleep_long()
{
    co_await sley::sleep(1h);
    ended++;
}

coro<void> idle()
{
    long before = rss_bytes();
    for (long i = 0; i < given.count; i++)
        CHECK(sley::start(sleep_long()) == 0);
    co_await sley::yield();
    CHECK(ended == 0);
    report_growth(before);
}

coro<void> echo_lines(sley_stream *s)
{
    char line[BUFFER];
    while (size_t size = co_await sley::read_until(s, line, "\n"))
        co_await sley::write(s, std::string_view(line, size));
}

coro<void> line_echo()
{
    sley_socket_options options = {};
    options.backlog = 4096;
    sley::listener listener = sley::listen("127.0.0.1:" + std::to_string(server_port()), &options);
    announce_ready();
    co_await sley::serve(listener, echo_lines);
}

/* The usual form: like most programs' loops, this one has I/O pending. */
void run_beside_listener(coro<void> body)
{
    sley::listener idle = sley::listen("127.0.0.1:0");
    sley::await(sley::any_of(sley::serve(idle, [](sley_stream *) {}), body));
    abort();
}

coro<void> await_steps(actor *a)
{
    for (;;)
        end_step(a, co_await a->step(a));
}

} // namespace

void launch_coroutine(actor *a) { CHECK(sley::start(await_steps(a)) == 0); }

void run_typed_shape(void)
{
    const std::pair<std::string_view, coro<void> (*)()> shapes[] = {
        {"yield", yield},   {"join", join}, {"futures", futures},
        {"skynet", skynet}, {"idle", idle}, {"line-echo", line_echo}};
    if (given.threads != 1)
        return;
    for (auto [name, shape] : shapes)
        if (name == given.shape)
            run_beside_listener(shape());
}
