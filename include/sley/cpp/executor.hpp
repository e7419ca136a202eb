/* Pools, strands and active objects that are made in one expression. */
#ifndef SLEY_CPP_EXECUTOR_HPP
#define SLEY_CPP_EXECUTOR_HPP

#include <sley/cpp/call.hpp>

#include <tuple>

namespace sley
{

/** The executor of the calling thread's loop. */
inline executor_ref this_loop() noexcept
{
    sley_loop *loop = sley_this_loop();
    return loop ? sley_loop_executor(loop) : nullptr;
}

/** sley_pool_create(). It throws a sley::error if that fails. */
inline pool make_pool(int threads = -1)
{
    pool made;
    detail::insist(sley_pool_create(made.out(), threads));
    return made;
}

/** sley_strand_create(). It throws a sley::error if that fails. */
inline strand make_strand(executor_ref inner)
{
    strand made;
    detail::insist(sley_strand_create(made.out(), inner));
    return made;
}

/** sley_pool_join(). */
inline detail::checked_op<void> join(borrowed<sley_pool> p) noexcept
{
    return checked<void>(sley_pool_join(p));
}

namespace detail
{

/* The `Runner` of a call_op that is a method of an active object. */
struct as_method {
    sley_active *object;
    int priority;
    sley_task_fn *fn = nullptr;
    void *arg = nullptr;

    sley_op *operator()(sley_task_fn *body, void *body_arg) noexcept
    {
        fn = body;
        arg = body_arg;
        sley_call_options options = {};
        options.priority = priority;
        auto method = [](void *, void *self) noexcept {
            return static_cast<as_method *>(self)->fn(static_cast<as_method *>(self)->arg);
        };
        return sley_active_call(object, method, this, &options);
    }
};

} // namespace detail

/** As sley::call(), but `method()` runs as a method of `object`, as with sley_active_call(). */
template <class F> auto call(borrowed<sley_active> object, F method, int priority = 0)
{
    return detail::call_op<F, detail::as_method>(std::move(method), {object, priority});
}

/** A `Servant` with a thread of its own, on which its methods run one at a time. Its end waits for
 * the calls that are listed, as sley_active_destroy() does. */
template <class Servant> class active_object
{
  public:
    /** Makes the servant from `args`. It throws a sley::error if the thread cannot start. */
    template <class... Args>
    explicit active_object(Args &&...args) : servant_(std::forward<Args>(args)...)
    {
        detail::insist(sley_active_create(active_.out(), &servant_, nullptr));
    }

    active_object(const active_object &) = delete;
    active_object &operator=(const active_object &) = delete;

    /** Describes a call of `method`, a member function or a callable that takes a `Servant &`
     * first. `args` are kept by value. Its value is what `method` returns, of any movable type. */
    template <class F, class... Args> auto call(F method, Args... args)
    {
        auto bound = [fn = std::move(method), all = std::tuple<Servant &, Args...>(
                                                  servant_, std::move(args)...)]() mutable {
            return std::apply(fn, std::move(all));
        };
        return sley::call(active_, std::move(bound));
    }

  private:
    Servant servant_;
    active active_;
};

} // namespace sley

#endif
