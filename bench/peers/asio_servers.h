// Asio's servers.
#include "aggregator.h"
#include "asio_loop.h"

#include <vector>

namespace
{

enum { DATAGRAMS_IN_A_TURN = 64 };

long accepted;

template <class Stream> Task echo_bytes(Stream s)
{
    char data[BUFFER];
    for (;;) {
        size_t size = co_await s.async_read_some(asio::buffer(data));
        co_await asio::async_write(s, asio::buffer(data, size));
    }
}

template <class Stream> Task echo_lines(Stream s)
{
    asio::streambuf input;
    input.prepare(BUFFER);
    for (;;) {
        size_t size = co_await asio::async_read_until(s, input, '\n');
        co_await asio::async_write(s, asio::buffer(input.data(), size));
        input.consume(size);
    }
}

template <Task session(Tls)> Task over_tls(Socket s)
{
    Tls stream(std::move(s), settings_of(false));
    co_await stream.async_handshake(Tls::server);
    co_await session(std::move(stream));
}

// A loop for each thread is faster than one that they share.
template <Task session(Socket)> Task serve(Executor ex)
{
    std::vector<Executor> loops;
    for (long i = 0; i < given.threads; i++)
        loops.push_back(given.threads == 1 ? ex : new_pool(1));
    Acceptor acceptor(ex, tcp::v4(), server_socket(SOCK_STREAM, server_port()));
    for (;; accepted++) {
        Executor next = loops[accepted % given.threads];
        asio::co_spawn(next, session(co_await acceptor.async_accept(next)), asio::detached);
    }
}

Task stay_busy(Executor ex)
{
    for (Channel<long> c(ex, 1);; co_await c.async_receive())
        co_await c.async_send(error_code(), 0);
}

Task compute(Executor ex)
{
    for (;; co_await asio::post(ex, asio::deferred))
        compute_for_a_turn(accepted);
}

template <Task body(Executor)> void echo_beside(Executor ex)
{
    one<body>(ex);
    one<serve<echo_bytes>>(ex);
}

// Takes what has already arrived without a turn of the loop for each datagram.
template <class Handler> Task each_datagram(Datagrams &s, Handler handle)
{
    char data[BUFFER];
    s.non_blocking(true);
    for (udp::endpoint from;;) {
        auto [error, size] =
            co_await s.async_receive_from(asio::buffer(data), from, asio::as_tuple);
        for (int taken = 1; !error; taken++) {
            handle(data, size, from);
            if (taken == DATAGRAMS_IN_A_TURN)
                break;
            size = s.receive_from(asio::buffer(data), from, 0, error);
        }
    }
}

Task serve_udp(Executor ex)
{
    Datagrams s(ex, udp::v4(), server_socket(SOCK_DGRAM, server_port()));
    co_await each_datagram(s, [&s](char *data, size_t size, const udp::endpoint &from) {
        s.send_to(asio::buffer(data, size), from);
    });
}

// A coroutine for each request waits on a timer, which the second reply cancels: that is cheaper
// than operator|| and operator&&. A request's id ends in its place in a table of reused records.
class Aggregator
{
  public:
    Aggregator(Executor ex, int port)
        : ex(ex), backends{{ex, udp::v4(), backend_socket(0, port)},
                           {ex, udp::v4(), backend_socket(1, port)}},
          front(ex)
    {
        table.reserve(MOST_IN_FLIGHT);
        front.assign(udp::v4(), front_socket(port));
        start(ex, each_datagram(front, [this](char *data, size_t size, const udp::endpoint &from) {
                  on_request(data, size, from);
              }));
        for (int i = 0; i < 2; i++)
            start(ex, each_datagram(backends[i], [this, i](char *data, size_t size, auto &) {
                      on_reply(i, data, size);
                  }));
    }

  private:
    struct Request {
        Timer timer;
        uint64_t id;
        udp::endpoint client;
        std::string answer, bodies[2];
        bool missing[2];
    };

    void on_request(char *data, size_t size, const udp::endpoint &from)
    {
        if (size < ID)
            return;
        if (unused.empty()) {
            CHECK(table.size() < MOST_IN_FLIGHT);
            unused.push_back(&table.emplace_back(Request{Timer(ex), table.size()}));
        }
        Request &r = *unused.back();
        unused.pop_back();
        r.client = from;
        r.answer.assign(data, ID);
        r.missing[0] = r.missing[1] = true;
        memcpy(data, &r.id, ID);
        error_code ignored;
        for (Datagrams &backend : backends)
            backend.send(asio::buffer(data, size), 0, ignored);
        asio::co_spawn(ex, answer(r), asio::detached);
    }

    Task answer(Request &r)
    {
        if (r.missing[0] || r.missing[1]) {
            r.timer.expires_after(timeout);
            co_await r.timer.async_wait(asio::as_tuple);
        }
        if (r.missing[0] || r.missing[1])
            r.answer += TIMEOUT_BODY;
        else
            r.answer.append(r.bodies[0]).append(r.bodies[1]);
        error_code ignored;
        front.send_to(asio::buffer(r.answer), r.client, 0, ignored);
        r.id += MOST_IN_FLIGHT;
        unused.push_back(&r);
    }

    void on_reply(int index, const char *data, size_t size)
    {
        uint64_t id;
        if (size < ID)
            return;
        memcpy(&id, data, ID);
        Request &r = table.at(id % MOST_IN_FLIGHT);
        if (r.id != id || !std::exchange(r.missing[index], false))
            return;
        r.bodies[index].assign(data + ID, size - ID);
        if (!r.missing[!index])
            r.timer.cancel();
    }

    Executor ex;
    std::chrono::milliseconds timeout{aggregator_timeout_ms()};
    Datagrams backends[2], front;
    std::vector<Request> table;
    std::vector<Request *> unused;
};

const Shapes servers = {
    {"tcp-echo", one<serve<echo_bytes>>},
    {"busy-echo", echo_beside<stay_busy>},
    {"loaded-echo", echo_beside<compute>},
    {"line-echo", one<serve<echo_lines>>},
    {"tls-echo", one<serve<over_tls<echo_bytes>>>},
    {"tls-line-echo", one<serve<over_tls<echo_lines>>>},
    {"udp-echo", one<serve_udp>},
    {"aggregator", [](Executor ex) { new Aggregator(ex, server_port()); }},
};

} // namespace
