// The types and loops that Asio's shapes share. Concrete executor types and deferred operations
// avoid type erasure and extra frames.
#pragma once

#define ASIO_RECYCLING_ALLOCATOR_CACHE_SIZE 8 // Frames and operations kept for reuse; 2 by default.

#include "../case.h"

#include <asio.hpp>
#include <asio/experimental/channel.hpp>
#include <asio/ssl.hpp>
#include <map>
#include <thread>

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
template <class T>
using Channel = ax::basic_channel<Executor, ax::channel_traits<>, void(error_code, T)>;
using Socket = asio::basic_stream_socket<tcp, Executor>;
using Acceptor = asio::basic_socket_acceptor<tcp, Executor>;
using Descriptor = asio::posix::basic_stream_descriptor<Executor>;
using Datagrams = asio::basic_datagram_socket<udp, Executor>;
using Tls = asio::ssl::stream<Socket>;
using Task = asio::awaitable<void, Executor>;

using Shapes = std::map<std::string, void (*)(Executor)>;

const auto local = asio::ip::address_v4::loopback();

Executor new_loop(int threads) { return (new asio::io_context(threads))->get_executor(); }

void run(Executor ex)
{
    auto work = asio::make_work_guard(ex);
    ex.context().run();
}

Executor new_pool(long threads)
{
    Executor ex = new_loop(threads);
    for (long i = 0; i < threads; i++)
        std::thread(run, ex).detach();
    return ex;
}

void start(Executor ex, Task task)
{
    asio::co_spawn(ex, std::move(task), [](std::exception_ptr e) { CHECK(!e); });
}

template <Task body(Executor)> void one(Executor ex) { start(ex, body(ex)); }

template <Task body(Executor)> void many(Executor ex)
{
    for (long i = 0; i < given.count; i++)
        one<body>(ex);
}

asio::ssl::context &settings_of(bool client)
{
    static asio::ssl::context asks(asio::ssl::context::tls_client), shows = [] {
        asio::ssl::context made(asio::ssl::context::tls_server);
        made.use_certificate_chain_file(variable("BENCH_CERT"));
        made.use_private_key_file(variable("BENCH_KEY"), asio::ssl::context::pem);
        SSL_CTX_set_num_tickets(made.native_handle(), 0);
        return made;
    }();
    return client ? asks : shows;
}

} // namespace
