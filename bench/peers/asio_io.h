// Asio's servers and file reads, which are built once for epoll and once for io_uring.
#define ASIO_RECYCLING_ALLOCATOR_CACHE_SIZE 8 // Frames and operations kept for reuse; 2 by default.

#include "aggregator.h"
#include "system.h"

#include <asio.hpp>
#include <asio/experimental/channel.hpp>
#include <asio/ssl.hpp>
#include <vector>

namespace
{

namespace ax = asio::experimental;
using namespace std::chrono_literals;
using asio::error_code;
using asio::ip::tcp;
using asio::ip::udp;
using std::chrono::microseconds;
using Clock = std::chrono::steady_clock;
using Executor = asio::io_context::executor_type;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;
using Channel = ax::basic_channel<Executor, ax::channel_traits<>, void(error_code, long)>;
using Socket = asio::basic_stream_socket<tcp, Executor>;
using UdpSocket = asio::basic_datagram_socket<udp, Executor>;
using TlsStream = asio::ssl::stream<Socket>;
template <class T = void> using Task = asio::awaitable<T, Executor>;

// By default it takes no locks, so no other thread may touch it.
// Never destroyed, so a case may return with work still pending.
Executor new_loop(int threads = ASIO_CONCURRENCY_HINT_UNSAFE)
{
    return (new asio::io_context(threads))->get_executor();
}

void start(Executor ex, Task<> task)
{
    asio::co_spawn(ex, std::move(task), [](std::exception_ptr e) { CHECK(!e); });
}

template <class Stream> Task<> echo_bytes(Stream s)
{
    char data[BUFFER];
    for (;;) {
        size_t size = co_await s.async_read_some(asio::buffer(data));
        co_await asio::async_write(s, asio::buffer(data, size));
    }
}

template <class Stream> Task<> echo_lines(Stream s)
{
    asio::streambuf input;
    input.prepare(BUFFER);
    for (;;) {
        size_t size = co_await asio::async_read_until(s, input, '\n');
        co_await asio::async_write(s, asio::buffer(input.data(), size));
        input.consume(size);
    }
}

template <Task<> (*session)(TlsStream)> Task<> over_tls(Socket s)
{
    static asio::ssl::context settings = [] {
        asio::ssl::context made(asio::ssl::context::tls_server);
        made.use_certificate_chain_file(getenv("BENCH_CERT"));
        made.use_private_key_file(getenv("BENCH_KEY"), asio::ssl::context::pem);
        return made;
    }();
    TlsStream stream(std::move(s), settings);
    co_await stream.async_handshake(TlsStream::server);
    co_await session(std::move(stream));
}

template <Task<> (*session)(Socket)> void serve_tcp_on(Executor ex, int port)
{
    asio::basic_socket_acceptor<tcp, Executor> acceptor(ex, tcp::v4(),
                                                        server_socket(SOCK_STREAM, port));
    auto body = [&]() -> Task<> {
        for (;;)
            asio::co_spawn(ex, session(co_await acceptor.async_accept()), asio::detached);
    };
    start(ex, body());
    ex.context().run();
}

template <Task<> (*session)(Socket)> void serve_tcp(int port)
{
    serve_tcp_on<session>(new_loop(), port);
}

Task<> stay_busy(Executor ex)
{
    for (Channel c(ex, 1);; co_await c.async_receive())
        co_await c.async_send(error_code(), 0);
}

void serve_busy(int port)
{
    Executor ex = new_loop();
    start(ex, stay_busy(ex));
    serve_tcp_on<echo_bytes>(ex, port);
}

// Takes what has already arrived without a turn of the loop for each datagram.
template <class Handler> Task<> each_datagram(UdpSocket &s, Handler handle)
{
    char data[BUFFER];
    s.non_blocking(true);
    for (udp::endpoint from;;) {
        auto [error, size] =
            co_await s.async_receive_from(asio::buffer(data), from, asio::as_tuple);
        for (int taken = 1; !error; taken++) {
            handle(data, size, from);
            if (taken == FAN)
                break;
            size = s.receive_from(asio::buffer(data), from, 0, error);
        }
    }
}

void serve_udp(int port)
{
    Executor ex = new_loop();
    UdpSocket s(ex, udp::v4(), server_socket(SOCK_DGRAM, port));
    start(ex, each_datagram(s, [&](char *data, size_t size, const udp::endpoint &from) {
              s.send_to(asio::buffer(data, size), from);
          }));
    ex.context().run();
}

// A coroutine for each request waits on a timer, which the second reply cancels: that is cheaper
// than operator|| and operator&&. A request's id ends in its place in a table of reused records.
class Aggregator
{
  public:
    explicit Aggregator(int port)
        : backends{{ex, udp::v4(), backend_socket(0, port)},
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

    void run() { ex.context().run(); }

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
        for (UdpSocket &backend : backends)
            backend.send(asio::buffer(data, size), 0, ignored);
        asio::co_spawn(ex, answer(r), asio::detached);
    }

    Task<> answer(Request &r)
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

    Executor ex = new_loop();
    std::chrono::milliseconds timeout{aggregator_timeout_ms()};
    UdpSocket backends[2], front;
    std::vector<Request> table;
    std::vector<Request *> unused;
};

#ifdef ASIO_HAS_FILE
void read_pieces(const char *path, long count, long size)
{
    Executor ex = new_loop();
    asio::basic_random_access_file<Executor> file(ex, path, asio::file_base::read_only);
    auto body = [&]() -> Task<> {
        for (long i = 0; i < count; i++) {
            long offset = offset_of_read(i, size);
            auto into = asio::buffer(read_buffer(), size);
            check_read(co_await file.async_read_some_at(offset, into), size, offset);
        }
    };
    start(ex, body());
    ex.context().run();
}

FILE_CASES_FROM(read_pieces)
#endif

const bench_case io_cases[] = {
    {"tcp-echo", nullptr, serve_tcp<echo_bytes>},
    {"busy-echo", nullptr, serve_busy},
    {"line-echo", nullptr, serve_tcp<echo_lines>},
    {"tls-echo", nullptr, serve_tcp<over_tls<echo_bytes>>},
    {"tls-line-echo", nullptr, serve_tcp<over_tls<echo_lines>>},
    {"udp-echo", nullptr, serve_udp},
    {"aggregator", nullptr, [](int port) { Aggregator(port).run(); }},
#ifdef ASIO_HAS_FILE
    FILE_CASES,
#endif
    {},
};

} // namespace
