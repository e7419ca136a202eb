/* sley/web.hpp and sley/websocket.hpp: lambdas and coroutines as handlers. */
#include "../typed.hpp"

#include <sley/websocket.hpp>

namespace
{

using sley::coro;
using sley::web::request;

/* Sends `head` and `body`, and gives the status and the last line of the response. */
coro<std::string> exchange(std::string address, std::string head, std::string body)
{
    sley::stream s = co_await sley::connect(address);
    head += "\r\nHost: test\r\nConnection: close\r\nContent-Length: " + std::to_string(body.size());
    co_await sley::write_parts(s, head, "\r\n\r\n", body);
    std::string text;
    char part[256];
    while (size_t size = co_await sley::read(s, part))
        text.append(part, size);
    co_return text.substr(9, 4) + text.substr(text.rfind("\r\n") + 2);
}

coro<void> echo(request req)
{
    std::string_view body = co_await req.read_body();
    req.set_header("X-Echo", "yes");
    co_await req.respond(201, "text/plain", body);
}

coro<void> echo_messages(sley_ws *ws)
{
    while (auto message = co_await sley::ws::receive(ws))
        co_await sley::ws::send(ws, message->data, message->kind);
}

void handlers_may_be_lambdas_or_coroutines(void ** /*state*/)
{
    sley::web::router routes;
    routes.route("POST /echo", echo)
        .route("GET /hello/{name}",
               [greeting = std::string("hello ")](request req) {
                   return req.text(200, greeting + std::string(req.param("name")) +
                                            std::string(req.query("end").value_or(".")));
               })
        .route("GET /local",
               [](request req) {
                   std::string text = "a local that is gone before the op runs";
                   auto response = req.text(200, text);
                   text.assign(text.size(), '?');
                   return response;
               })
        .route("GET /broken", [](request) { throw std::runtime_error("broken"); })
        .wrap("/echo", [](request req) -> coro<void> {
            if (req.header("Authorization"))
                co_await req.next();
            else
                co_await req.text(401, "who?");
        });
    sley::listener listener = sley::listen("127.0.0.1:0");
    auto server = sley::spawn(sley::web::serve(listener, std::move(routes)));
    auto gives = [address = sley::to_string(sley::local_addr(listener))](const char *head) {
        return sley::await(exchange(address, head, "body"));
    };
    assert_string_equal(gives("GET /hello/you?end=! HTTP/1.1").c_str(), "200 hello you!");
    assert_true(gives("GET /local HTTP/1.1").starts_with("200 a local"));
    assert_string_equal(gives("POST /echo HTTP/1.1").c_str(), "401 who?");
    assert_string_equal(gives("POST /echo HTTP/1.1\r\nAuthorization: me").c_str(), "201 body");
    assert_true(gives("GET /broken HTTP/1.1").starts_with("500"));
    assert_int_equal(log_take("an exception left"), 1);
    (void)log_take("/broken"); /* The server may also say which request failed. */
    server.cancel();
    assert_int_equal(sley::await(server), -ECANCELED);
}

void a_websocket_session_may_be_a_coroutine(void ** /*state*/)
{
    sley::listener listener = sley::listen("127.0.0.1:0");
    auto client = [&]() -> coro<std::string> {
        auto ws = co_await sley::ws::connect("ws://" + sley::to_string(sley::local_addr(listener)));
        co_await sley::ws::send(ws, "ping");
        co_return std::string((co_await sley::ws::receive(ws)).value().data);
    };
    auto upgrade = [](request req) { return sley::ws::serve(req, echo_messages); };
    auto ended = sley::await(sley::any_of(sley::web::serve(listener, upgrade), client));
    assert_string_equal(std::get<1>(ended).c_str(), "ping");
}

} // namespace

RUN_TESTS(cmocka_unit_test(handlers_may_be_lambdas_or_coroutines),
          cmocka_unit_test(a_websocket_session_may_be_a_coroutine))
