/* sley for C++17 and later: lambdas as tasks, callbacks and handlers, and owning handles.
 *
 * Each function is the C call of the same name, with a callable in place of `fn` and `arg`. The
 * callable is moved to the heap and destroyed exactly once, whether it ran, was discarded or was
 * refused. An exception that leaves it is caught and logged, and fails a task: with -ENOMEM for
 * std::bad_alloc, the errno of a std::system_error that has one, or else -ENOTRECOVERABLE. */
#ifndef SLEY_SLEY_HPP
#define SLEY_SLEY_HPP

#include <sley/sley.h>

#include <exception>
#include <new>
#include <optional>
#include <system_error>
#include <type_traits>
#include <utility>

namespace sley
{

/** Owns a `T`, and gives it to `close` at its own end. It can be moved but not copied. */
template <class T, auto close> class handle
{
  public:
    handle() = default;
    /** Takes `owned` over. */
    explicit handle(T *owned) noexcept : owned_(owned) {}
    /** Leaves `other` empty. */
    handle(handle &&other) noexcept : owned_(other.release()) {}
    ~handle() { reset(); }

    /** Closes what it owned, and leaves `other` empty. */
    handle &operator=(handle &&other) noexcept
    {
        reset(other.release());
        return *this;
    }

    /** What it owns, or NULL. */
    T *get() const noexcept { return owned_; }
    /** As get(). */
    T *operator->() const noexcept { return owned_; }
    /** Tells whether it owns anything. */
    explicit operator bool() const noexcept { return owned_ != nullptr; }

    /** Gives up ownership. */
    [[nodiscard]] T *release() noexcept { return std::exchange(owned_, nullptr); }

    /** Closes what it owned, and takes `owned` over. */
    void reset(T *owned = nullptr) noexcept
    {
        if (T *old = std::exchange(owned_, owned))
            close(old);
    }

    /** Empties the handle, for a call or an op to fill. It must not move until then. */
    T **out() noexcept
    {
        reset();
        return &owned_;
    }

  private:
    T *owned_ = nullptr;
};

using active = handle<sley_active, sley_active_destroy>;
using channel = handle<sley_channel, sley_channel_destroy>;
using demux = handle<sley_demux, sley_demux_destroy>;
using executor = handle<sley_executor, sley_executor_unref>;
using future = handle<sley_future, sley_future_release>;
using listener = handle<sley_listener, sley_listener_close>;
using op = handle<sley_op, sley_discard>;
using pool = handle<sley_pool, sley_pool_destroy>;
using signals = handle<sley_signals, sley_signals_destroy>;
using strand = handle<sley_strand, sley_strand_destroy>;
using stream = handle<sley_stream, sley_stream_close>;
using udp = handle<sley_udp, sley_udp_close>;
using watch = handle<sley_watch, sley_watch_destroy>;

namespace detail
{

#ifdef __cpp_exceptions
inline ssize_t report(const char *what, int error) noexcept
{
    sley_log("an exception left a task or callback: %s", what);
    return -error;
}

/* Call it in a catch block. */
inline ssize_t report_current_exception() noexcept
{
    try {
        throw;
    } catch (const std::bad_alloc &e) {
        return report(e.what(), ENOMEM);
    } catch (const std::system_error &e) {
        std::error_condition cause = e.code().default_error_condition();
        bool is_errno = cause.category() == std::generic_category() && cause.value() > 0;
        return report(e.what(), is_errno ? cause.value() : ENOTRECOVERABLE);
    } catch (const std::exception &e) {
        return report(e.what(), ENOTRECOVERABLE);
    } catch (...) {
        return report("it is no std::exception", ENOTRECOVERABLE);
    }
}
#endif

template <class F, class... Args> ssize_t result_of(F &fn, Args... args)
{
    if constexpr (std::is_void_v<decltype(fn(args...))>) {
        fn(args...);
        return 0;
    } else {
        return fn(args...);
    }
}

template <class F, class... Args> ssize_t call(F &fn, Args... args) noexcept
{
#ifdef __cpp_exceptions
    try {
        return result_of(fn, args...);
    } catch (...) {
        return report_current_exception();
    }
#else
    return result_of(fn, args...);
#endif
}

template <class F> struct box {
    std::optional<F> fn;

    static box *make(F &fn) { return new (std::nothrow) box{std::move(fn)}; }
    static void destroy(void *self) noexcept { delete static_cast<box *>(self); }

    /* The captures end inside the task, where their destructors may await. */
    static ssize_t run_task(void *self) noexcept
    {
        std::optional<F> &fn = static_cast<box *>(self)->fn;
        ssize_t result = call(*fn);
        fn.reset();
        return result;
    }

    static void run_callback(void *self) noexcept
    {
        call(*static_cast<box *>(self)->fn);
        destroy(self);
    }

    static void run_handler(ssize_t result, void *self) noexcept
    {
        call(*static_cast<box *>(self)->fn, result);
        destroy(self);
    }

    static ssize_t run_connection(sley_stream *s, void *self) noexcept
    {
        return call(*static_cast<box *>(self)->fn, s);
    }
};

/* `make` gives an op that borrows the box. */
template <class F, class Make> sley_op *with_box(F &fn, Make make)
{
    box<F> *boxed = box<F>::make(fn);
    return boxed ? sley_finally(make(boxed), box<F>::destroy, boxed) : nullptr;
}

template <class F> int submit(decltype(sley_post) *how, sley_executor *ex, F &fn)
{
    box<F> *boxed = box<F>::make(fn);
    int error = boxed ? how(ex, box<F>::run_callback, boxed) : -ENOMEM;
    if (error)
        delete boxed;
    return error;
}

} // namespace detail

/** `body()` returns the task's result, or nothing for 0. */
template <class F> [[nodiscard]] sley_op *task(F body)
{
    return detail::with_box(body, [](auto *box) { return sley_task(box->run_task, box); });
}

/** A task with a stack of its own, as from sley_stack_size(). */
template <class F> [[nodiscard]] sley_op *task(size_t stack_bytes, F body)
{
    return detail::with_box(body, [=](auto *box) {
        return sley_stack_size(stack_bytes, sley_task(box->run_task, box));
    });
}

template <class F> [[nodiscard]] sley_op *blocking(F body)
{
    return detail::with_box(body, [](auto *box) { return sley_blocking(box->run_task, box); });
}

/** Every connection calls the same `serve_one(sley_stream *)`. */
template <class F>
[[nodiscard]] sley_op *serve(sley_listener *l, F serve_one,
                             const sley_serve_options *options = nullptr)
{
    return detail::with_box(
        serve_one, [=](auto *box) { return sley_serve(l, box->run_connection, box, options); });
}

/** `handler(ssize_t result)` is called exactly once, as sley_then() says. */
template <class F> [[nodiscard]] sley_op *then(sley_op *first, F handler)
{
    op owned(first);
    if (auto *box = detail::box<F>::make(handler))
        return sley_then(owned.release(), box->run_handler, box);
    owned.reset();
    detail::call(handler, ssize_t{-ECANCELED});
    return nullptr;
}

template <class F> int post(sley_executor *ex, F fn) { return detail::submit(sley_post, ex, fn); }
template <class F> int defer(sley_executor *ex, F fn) { return detail::submit(sley_defer, ex, fn); }
template <class F> int dispatch(sley_executor *ex, F fn)
{
    return detail::submit(sley_dispatch, ex, fn);
}

} // namespace sley

#endif
