/* sley-web for C++: lambdas and coroutines as handlers, and views in place of C strings.
 *
 * Each member is the call of sley/web.h with the same name, and has its contract, except that a
 * negative result is a failure. */
#ifndef SLEY_WEB_HPP
#define SLEY_WEB_HPP

#include <sley/sley.hpp>
#include <sley/web.h>
#include <sley/web_browser.h>
#include <sley/web_files.h>

namespace sley::web
{

/** A request and the response to it. It is a pointer, so pass it by value. The text that it gives
 * is valid until the handler, and what that has started, have ended. */
class request
{
  public:
    /** Borrows `req`. */
    request(sley_web_request *req) noexcept : req_(req) {}
    /** For the calls of C. */
    operator sley_web_request *() const noexcept { return req_; }

    /** Such as "GET". */
    std::string_view method() const noexcept { return sley_web_method(req_); }
    /** The decoded path, without the query. */
    std::string_view path() const noexcept { return sley_web_path(req_); }
    /** The host that the client asked for. */
    std::string_view host() const noexcept { return sley_web_host(req_); }

    /** What `{name}` matched in the route; empty if the route has no such part. */
    std::string_view param(std::string_view name) const
    {
        return find(sley_web_param, name).value_or("");
    }

    /** The decoded value of the query's first `name`. */
    std::optional<std::string_view> query(std::string_view name) const
    {
        return find(sley_web_query, name);
    }

    /** The value of the first header called `name`. */
    std::optional<std::string_view> header(std::string_view name) const
    {
        return find(sley_web_header, name);
    }

    /** The value of the first cookie called `name`. */
    std::optional<std::string_view> cookie(std::string_view name) const
    {
        return find(sley_web_cookie, name);
    }

    /** Describes a read of a part of the body. Its value is the count, or 0 at the end. */
    auto read(buffer into) const noexcept
    {
        return checked(sley_web_read(req_, into.data, into.size));
    }

    /** Describes a read of all that is left of the body. Its value is a std::string_view. */
    auto read_body() const noexcept
    {
        return detail::state_op(
            static_cast<const char *>(nullptr),
            [req = req_](const char *&body) { return sley_web_read_body(req, &body); },
            [](const char *body, ssize_t size) {
                return std::string_view(body, static_cast<size_t>(size));
            });
    }

    /** Sets a header of the response. It throws a sley::error if that is refused. */
    void set_header(std::string_view name, std::string_view value) const
    {
        put_header(sley_web_set_header, name, value);
    }

    /** As set_header(), but keeps earlier headers of that name. */
    void add_header(std::string_view name, std::string_view value) const
    {
        put_header(sley_web_add_header, name, value);
    }

    /** Describes sending a whole response. It keeps a `body` that is a string or a vector, by a
     * move or a copy, so a handler may return this op. It borrows a view or an array. An empty
     * `type` stands for none. */
    template <class Data = bytes> auto respond(int status, std::string_view type, Data &&body) const
    {
        return detail::with_bytes(
            own(std::forward<Data>(body)), [req = req_, status, kept = keep(type)](bytes b) {
                return kept ? sley_web_respond(req, status, *kept, b.data, b.size) : nullptr;
            });
    }

    /** As respond(), with plain UTF-8 text. */
    template <class Data = bytes> auto text(int status, Data &&body) const
    {
        return detail::with_bytes(own(std::forward<Data>(body)), [req = req_, status](bytes b) {
            return sley_web_respond(req, status, "text/plain; charset=utf-8", b.data, b.size);
        });
    }

    /** Describes sending the head of a streamed response. */
    auto begin(int status, std::string_view type, uint64_t size = SLEY_WEB_UNKNOWN_SIZE) const
    {
        auto kept = keep(type);
        return checked<void>(kept ? sley_web_begin(req_, status, *kept, size) : nullptr);
    }

    /** Describes sending a piece of a streamed body. It borrows an lvalue, and keeps an rvalue. */
    template <class Data = bytes> auto write(Data &&data) const
    {
        return detail::with_bytes(std::forward<Data>(data), [req = req_](bytes b) {
            return sley_web_write(req, b.data, b.size);
        });
    }

    /** Describes sending up to `most` bytes of `from`. Its value is the count. */
    auto copy(borrowed<sley_stream> from, uint64_t most = UINT64_MAX) const noexcept
    {
        return checked(sley_web_copy(req_, from, most));
    }

    /** Describes a response that sends the client to `url`. */
    auto redirect(int status, std::string_view url) const noexcept
    {
        auto kept = keep(url);
        return checked<void>(kept ? sley_web_redirect(req_, status, *kept) : nullptr);
    }

    /** Describes a response with the file `name` of `folder`, whose type its name tells. */
    auto send_file(std::string_view folder, std::string_view name) const noexcept
    {
        auto in = keep(folder), file = keep(name);
        return checked<void>(in && file ? sley_web_send_file(req_, *in, *file ? *file : "", nullptr)
                                        : nullptr);
    }

    /** For a wrapper: describes running the later wrappers and the route's handler. */
    auto next() const noexcept { return checked<void>(sley_web_next(req_)); }

  private:
    /* A copy of an lvalue that owns its bytes, and anything else as it is. */
    template <class Data> static decltype(auto) own(Data &&data)
    {
        using Plain = std::remove_cv_t<std::remove_reference_t<Data>>;
        if constexpr (std::is_lvalue_reference_v<Data> && !std::is_trivially_copyable_v<Plain>)
            return Plain(data);
        else
            return std::forward<Data>(data);
    }

    template <class Find>
    std::optional<std::string_view> find(Find look_up, std::string_view name) const
    {
        const char *value = look_up(req_, detail::c_string(name).c_str());
        return value ? std::optional<std::string_view>(value) : std::nullopt;
    }

    template <class Put>
    void put_header(Put put, std::string_view name, std::string_view value) const
    {
        detail::insist(put(req_, detail::c_string(name).c_str(), detail::c_string(value).c_str()));
    }

    /* `text` as a C string in the request's memory: NULL if it is empty, and nothing if there is no
     * memory. */
    std::optional<const char *> keep(std::string_view text) const noexcept
    {
        if (text.empty())
            return static_cast<const char *>(nullptr);
        text = detail::without_zero(text);
        auto *copy = static_cast<char *>(sley_web_alloc(req_, text.size() + 1));
        if (!copy)
            return std::nullopt;
        copy[text.copy(copy, text.size())] = '\0';
        return copy;
    }

    sley_web_request *req_;
};

} // namespace sley::web

namespace sley::detail
{

/* A function of C that is called in a task with an `Object`, and whose `arg` is a box of `F`. It
 * passes the object on as a `View`, and awaits what `F` returns if that is an op. */
template <class View, class F, class Object> ssize_t run_with(Object *object, void *arg)
{
    using T = returned<F, View &>;
    auto body = [view = View(object), &fn = *static_cast<box<F> *>(arg)->fn]() mutable {
        if constexpr (is_op<T>) {
            refuse_bool<value_of<T>>();
            return sley::await(fn(view));
        } else {
            refuse_bool<T>();
            return fn(view);
        }
    };
    return call_for_c(body);
}

} // namespace sley::detail

namespace sley::web
{

/** Chooses a handler by a request's method and path, and owns the handlers.
 *
 * A handler takes a `request`. It returns nothing, a result, or a coroutine or another op, which is
 * then awaited. An exception that leaves it is a failure, as for sley::task(). */
class router
{
  public:
    /** One with no routes. It throws a sley::error if there is no memory. */
    router() { detail::insist(sley_web_router_create(router_.out())); }

    /** Adds a route such as "GET /users/{id}". It throws a sley::error if that is refused. */
    template <class F> router &route(std::string_view pattern, F handler)
    {
        return add(sley_web_route, pattern, handler);
    }

    /** Puts `wrapper` around all at or below `path`. It responds itself, or awaits `next()`. */
    template <class F> router &wrap(std::string_view path, F wrapper)
    {
        return add(sley_web_wrap, path, wrapper);
    }

    /** For the calls of C. */
    sley_web_router *get() const noexcept { return router_.get(); }

  private:
    struct owned_box {
        void *box;
        sley_fn *destroy;
    };

    static void destroy(owned_box *owned) noexcept
    {
        owned->destroy(owned->box);
        delete owned;
    }

    template <class Add, class F> router &add(Add how, std::string_view text, F &fn)
    {
        owned_box *owned =
            handlers_.emplace_back(new owned_box{nullptr, detail::box<F>::destroy}).get();
        owned->box = detail::box<F>::make(fn);
        detail::insist(owned->box ? how(get(), detail::c_string(text).c_str(),
                                        detail::run_with<request, F>, owned->box)
                                  : -ENOMEM);
        return *this;
    }

    std::vector<handle<owned_box, destroy>> handlers_;
    handle<sley_web_router, sley_web_router_destroy> router_;
};

/** sley_web_serve() of `routes`, which it borrows. */
[[nodiscard]] inline sley_op *serve(borrowed<sley_listener> l, const router &routes,
                                    const sley_web_options &options = {}) noexcept
{
    return sley_web_serve(l, sley_web_dispatch, routes.get(), &options);
}

/** The same with one handler for every request, or with a router that it is to own. */
template <class F, std::enable_if_t<
                       !std::is_same_v<F, router &> && !std::is_same_v<F, const router &>, int> = 0>
[[nodiscard]] sley_op *serve(borrowed<sley_listener> l, F &&handler,
                             const sley_web_options &options = {})
{
    std::decay_t<F> owned(std::forward<F>(handler));
    return detail::with_box(owned, [&](auto *box) {
        if constexpr (std::is_same_v<F, router>)
            return sley_web_serve(l, sley_web_dispatch, box->fn->get(), &options);
        else
            return sley_web_serve(l, detail::run_with<request, std::decay_t<F>>, box, &options);
    });
}

} // namespace sley::web

#endif
