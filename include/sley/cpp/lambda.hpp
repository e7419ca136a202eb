/* Lambdas as the tasks, callbacks and handlers of C.
 *
 * Each function is the C call of the same name, with a callable in place of `fn` and `arg`. The
 * callable is moved to the heap and destroyed exactly once, whether it ran, was discarded or was
 * refused. An exception that leaves it is caught and logged, and fails a task: with -ENOMEM for
 * std::bad_alloc, the errno of a std::system_error that has one, or else -ENOTRECOVERABLE. */
#ifndef SLEY_CPP_LAMBDA_HPP
#define SLEY_CPP_LAMBDA_HPP

#include <sley/cpp/call.hpp>

namespace sley
{
namespace detail
{

/* Calls `fn` for C code, and gives what that is to get. */
template <class F, class... Args> ssize_t call_for_c(F &fn, Args... args) noexcept
{
    result<returned<F, Args...>> outcome;
    capture(outcome, [&] { return fn(args...); });
    return code_of(outcome);
}

template <class F> struct box {
    std::optional<F> fn;

    static box *make(F &fn) { return new (std::nothrow) box{std::move(fn)}; }
    static void destroy(void *self) noexcept { delete static_cast<box *>(self); }

    /* The captures end inside the task, where their destructors may await. */
    static ssize_t run_task(void *self) noexcept
    {
        refuse_bool<returned<F>>();
        std::optional<F> &fn = static_cast<box *>(self)->fn;
        ssize_t code = call_for_c(*fn);
        fn.reset();
        return code;
    }

    static void run_callback(void *self) noexcept
    {
        static_assert(!is_op<returned<F>>, "a callback's op would never run: use sley::start_on");
        call_for_c(*static_cast<box *>(self)->fn);
        destroy(self);
    }

    static void run_handler(ssize_t code, void *self) noexcept
    {
        static_assert(!is_op<returned<F, ssize_t>>, "a handler's op would never run: start it");
        call_for_c(*static_cast<box *>(self)->fn, code);
        destroy(self);
    }

    static ssize_t run_connection(sley_stream *s, void *self) noexcept
    {
        refuse_bool<returned<F, sley_stream *>>();
        return call_for_c(*static_cast<box *>(self)->fn, s);
    }

    static sley_op *make_connection(sley_stream *s, void *self) noexcept
    {
        result<sley_op *> made;
        capture(made, [&] { return sley::to_op((*static_cast<box *>(self)->fn)(s)); });
        return made ? *made : sley_ready(report(made.why()));
    }
};

/* `make` gives an op that borrows the box. */
template <class F, class Make> sley_op *with_box(F &fn, Make make)
{
    box<F> *held = box<F>::make(fn);
    return held ? sley_finally(make(held), box<F>::destroy, held) : nullptr;
}

template <class F> int submit(decltype(sley_post) *how, sley_executor *ex, F &fn)
{
    box<F> *held = box<F>::make(fn);
    int code = held ? how(ex, box<F>::run_callback, held) : -ENOMEM;
    if (code)
        delete held;
    return code;
}

template <class F>
inline constexpr bool gives_code = std::is_void_v<returned<F>> || is_code<returned<F>>;

} // namespace detail

/** `body()` returns the task's result, or nothing for 0. If it returns a coroutine, this is that
 * coroutine, with `body` kept alive. With any other type it is sley::call(). */
template <class F> [[nodiscard]] auto task(F body)
{
    if constexpr (detail::gives_code<F>)
        return detail::with_box(body, [](auto *box) { return sley_task(box->run_task, box); });
    else
        return detail::adapt(std::move(body));
}

/** A task with a stack of its own, as from sley_stack_size(). */
template <class F> [[nodiscard]] auto task(size_t stack_bytes, F body)
{
    if constexpr (detail::gives_code<F>) {
        return detail::with_box(body, [=](auto *box) {
            return sley_stack_size(stack_bytes, sley_task(box->run_task, box));
        });
    } else {
        return sley::call(stack_bytes, std::move(body));
    }
}

/** As task(), on a thread that may block. With other types it is sley::call_blocking(). */
template <class F> [[nodiscard]] auto blocking(F body)
{
    if constexpr (detail::gives_code<F>)
        return detail::with_box(body, [](auto *box) { return sley_blocking(box->run_task, box); });
    else
        return sley::call_blocking(std::move(body));
}

/** Every connection calls the same `serve_one(sley_stream *)`, as a task. If that returns a
 * coroutine or another op, the connection runs the op and needs no stack. */
template <class F>
[[nodiscard]] sley_op *serve(borrowed<sley_listener> l, F serve_one,
                             const sley_serve_options *options = nullptr)
{
    return detail::with_box(serve_one, [=](auto *box) {
        if constexpr (detail::is_op<detail::returned<F, sley_stream *>>)
            return sley_serve_ops(l, box->make_connection, box, options);
        else
            return sley_serve(l, box->run_connection, box, options);
    });
}

/** `handler(ssize_t result)` is called exactly once, as sley_then() says. */
template <class F> [[nodiscard]] sley_op *then(sley_op *first, F handler)
{
    op owned(first);
    if (auto *box = detail::box<F>::make(handler))
        return sley_then(owned.release(), box->run_handler, box);
    owned.reset();
    detail::call_for_c(handler, ssize_t{-ECANCELED});
    return nullptr;
}

/** sley_post() of `fn()`. */
template <class F> int post(executor_ref ex, F fn) { return detail::submit(sley_post, ex, fn); }

/** sley_defer() of `fn()`. */
template <class F> int defer(executor_ref ex, F fn) { return detail::submit(sley_defer, ex, fn); }

/** sley_dispatch() of `fn()`. */
template <class F> int dispatch(executor_ref ex, F fn)
{
    return detail::submit(sley_dispatch, ex, fn);
}

} // namespace sley

#endif
