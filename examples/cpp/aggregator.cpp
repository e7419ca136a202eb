/* The aggregator in C++: one coroutine for each request. It stands in for aggregator/server.c. */
#include <sley/sley.hpp>

extern "C" {
#include "../aggregator/server.h"
}

#include <cstring>

using namespace std::chrono_literals;

namespace
{

std::string_view body_of(std::string_view datagram) { return datagram.substr(ID_SIZE); }

/* Puts the question to one back end. The wait starts before the send, so no reply can beat it. */
auto ask(const backend &b, const uint64_t &id, std::string_view question)
{
    return sley::all_ok(sley::recv_by_seq(b.replies, id),
                        sley::send_parts(b.socket, nullptr, sley::bytes(&id, ID_SIZE), question));
}

sley::coro<void> answer(aggregator &a, const sley_addr &client, std::string_view request)
{
    uint64_t id = a.next_id++; /* Clients may use the same id at once. */
    auto [first, second] =
        co_await sley::timeout(std::chrono::nanoseconds(a.timeout),
                               sley::all_of(ask(a.backends[0], id, body_of(request)),
                                            ask(a.backends[1], id, body_of(request))));
    /* This fails, and sends nothing, if the answer does not fit in a datagram. */
    co_await sley::send_parts(a.socket, &client, request.substr(0, ID_SIZE),
                              body_of(std::get<0>(first)), body_of(std::get<0>(second)));
}

sley::coro<void> serve_request(aggregator &a, sley_addr client, std::string request)
{
    a.in_flight++;
    auto answered = co_await sley::attempt(answer(a, client, request));
    if (!answered) { /* Shielded, so that a client hears from a server that is stopping too. */
        std::string_view id(request.data(), ID_SIZE);
        auto apology = sley::shield(1s, sley::send_parts(a.socket, &client, id, "timeout"));
        (void)co_await sley::attempt(apology);
    }
    if (a.in_flight-- == MAX_IN_FLIGHT)
        sley_event_set(&a.room, 0);
}

sley::coro<void> receive_requests(aggregator &a)
{
    char datagram[MAX_DATAGRAM];
    for (sley_addr client;;) {
        if (a.in_flight == MAX_IN_FLIGHT) {
            sley_event_reset(&a.room);
            co_await sley::checked(sley_event_wait(&a.room));
        }
        auto size = co_await sley::attempt(sley::recv(a.socket, datagram, &client));
        if (size.error() != -ENOMEM && size.value() >= ID_SIZE)
            sley::start(serve_request(a, client, std::string(datagram, *size)));
    }
}

int backend_open(backend &b, const sley_addr &address)
{
    sley_demux_options options = {};
    options.seq_of = [](const void *datagram, size_t size, uint64_t *id, void *) {
        return size >= ID_SIZE && std::memcpy(id, datagram, ID_SIZE) != nullptr;
    };
    int error = sley_udp_open_to(&b.socket, &address);
    return error ? error : sley_demux_udp(&b.replies, b.socket, &options);
}

} // namespace

sley_op *aggregator_serve(aggregator *a) { return sley_scope(receive_requests(*a)); }

int aggregator_open(aggregator *a, const char *listen, const sley_addr backends[2], sley_ns timeout)
{
    *a = {};
    a->timeout = timeout;
    a->next_id = static_cast<uint64_t>(sley_wall_now()); /* No earlier run has used these. */
    int error = sley_udp_open(&a->socket, listen, nullptr);
    for (int i = 0; i < 2 && !error; i++)
        error = backend_open(a->backends[i], backends[i]);
    return error;
}

void aggregator_close(aggregator *a)
{
    for (backend &b : a->backends) {
        sley_demux_destroy(b.replies);
        sley_udp_close(b.socket);
    }
    sley_udp_close(a->socket);
}
