/* WebSocket for C++. Each call is that of sley/websocket.h with the same name, and has its
 * contract, except that a negative result is a failure. */
#ifndef SLEY_WEBSOCKET_HPP
#define SLEY_WEBSOCKET_HPP

#include <sley/web.hpp>
#include <sley/websocket.h>

namespace sley::ws
{

/** Owns a client's connection. */
using connection = handle<sley_ws, sley_ws_close>;

/** A whole message, which stays valid as a sley_ws_message does. */
struct message {
    sley_ws_kind kind;     /* Text or binary. */
    std::string_view data; /* Its bytes. */
};

/** Describes serving a connection with `session(sley_ws *)`, which may return a coroutine. */
template <class F>
[[nodiscard]] sley_op *serve(web::request req, F session, const sley_ws_options &options = {})
{
    return detail::with_box(session, [&](auto *box) {
        return sley_ws_serve(req, detail::run_with<sley_ws *, F>, box, &options);
    });
}

/** Describes connecting to `url`. Its value is a connection. */
inline auto connect(std::string_view url, const sley_ws_options &options = {})
{
    return detail::opening<connection>([to = detail::c_string(url), options](sley_ws **out) {
        return sley_ws_connect(out, to.c_str(), &options, nullptr);
    });
}

/** Describes receiving. Its value is a std::optional of a message: nothing once the peer has
 * closed. */
inline auto receive(borrowed<sley_ws> ws) noexcept
{
    return detail::state_op(
        sley_ws_message{}, [ws](sley_ws_message &out) { return sley_ws_receive(ws, &out); },
        [](const sley_ws_message &got, ssize_t count) {
            return count > 0 ? std::optional(message{got.kind, {got.data, got.size}})
                             : std::nullopt;
        });
}

/** Describes sending a message. It borrows an lvalue, and keeps an rvalue. */
template <class Data = bytes>
auto send(borrowed<sley_ws> ws, Data &&data, sley_ws_kind kind = SLEY_WS_TEXT)
{
    return detail::with_bytes(std::forward<Data>(data), [ws, kind](bytes b) {
        return sley_ws_send(ws, kind, b.data, b.size);
    });
}

} // namespace sley::ws

#endif
