/* Callables as typed ops: tasks, blocking calls, and lambdas that give a coroutine. */
#ifndef SLEY_CPP_CALL_HPP
#define SLEY_CPP_CALL_HPP

#include <sley/cpp/typed_op.hpp>

namespace sley
{
namespace detail
{

template <class F, class... Args> using returned = plain<std::invoke_result_t<F &, Args...>>;

/* Runs the op that `F` gives, and keeps `F` meanwhile. A lambda's coroutine needs that, because its
 * frame holds no copy of the captures. */
template <class F>
class [[nodiscard]] factory_op : public typed_op<factory_op<F>, value_of<returned<F>>>
{
  public:
    static constexpr bool is_raw = op_for<returned<F>>::is_raw;

    explicit factory_op(F fn) : fn_(std::move(fn)) {}
    factory_op(factory_op &&other) noexcept : fn_(std::move(other.fn_)) {}

    sley_op *make() noexcept
    {
        capture(made_, [this] { return op_for<returned<F>>(detail::adapt(fn_())); });
        return made_ ? made_->make() : sley_ready(made_.why().code);
    }

    result<value_of<returned<F>>> take(ssize_t code)
    {
        if (made_)
            return made_->take(code);
        return made_.why();
    }

  private:
    F fn_;
    result<op_for<returned<F>>> made_;
};

/* Whether a call of `F` only describes work, which must then be run as a part of that call. */
template <class F>
inline constexpr bool describes_work =
    std::is_base_of_v<typed_op_tag, returned<F>> || std::is_same_v<returned<F>, sley_op *>;

template <class F, bool = describes_work<F>> struct call_value {
    using type = returned<F>;
};

template <class F> struct call_value<F, true> {
    using type = value_of<returned<F>>;
};

/* Calls `F` in the op that `Runner` makes of a sley_task_fn and its argument. */
template <class F, class Runner>
class [[nodiscard]] call_op : public typed_op<call_op<F, Runner>, typename call_value<F>::type>
{
    using T = typename call_value<F>::type;

  public:
    call_op(F fn, Runner runner) : fn_(std::in_place, std::move(fn)), runner_(std::move(runner)) {}
    call_op(call_op &&other) noexcept : fn_(std::move(other.fn_)), runner_(std::move(other.runner_))
    {
        other.fn_.reset();
    }

    sley_op *make() noexcept
    {
        if (fn_)
            return runner_(run, this);
        sley_log("a sley::call that is empty was run: each runs once, and not after a move");
        return sley_ready(-EINVAL);
    }

    result<T> take(ssize_t code) { return take_stored(outcome_, code); }

  private:
    /* The captures end inside the task, where their destructors may await. */
    static ssize_t run(void *arg) noexcept
    {
        auto *self = static_cast<call_op *>(arg);
        if constexpr (describes_work<F>) {
            factory_op<F> work(std::move(*self->fn_));
            result<T> outcome = work.take(sley_await(work.make()));
            self->outcome_.take_over(outcome);
        } else {
            capture(self->outcome_, *self->fn_);
        }
        self->fn_.reset();
        return self->outcome_.why().code;
    }

    std::optional<F> fn_;
    Runner runner_;
    result<T> outcome_;
};

struct in_task {
    size_t stack_bytes; /* 0: as sley_task() chooses. */

    sley_op *operator()(sley_task_fn *fn, void *arg) const noexcept
    {
        sley_op *made = sley_task(fn, arg);
        return stack_bytes ? sley_stack_size(stack_bytes, made) : made;
    }
};

struct on_blocking_thread {
    sley_op *operator()(sley_task_fn *fn, void *arg) const noexcept
    {
        return sley_blocking(fn, arg);
    }
};

template <class F> struct adapter<F, std::enable_if_t<std::is_invocable_v<F &>>> {
    static auto adapt(F fn)
    {
        if constexpr (is_op<returned<F>>)
            return factory_op<F>(std::move(fn));
        else
            return call_op<F, in_task>(std::move(fn), in_task{0});
    }
};

} // namespace detail

/** A task that gives what `body()` returns, of any movable type, or fails with what it throws. If
 * `body()` returns a coroutine or another op, the task awaits that and gives its value. */
template <class F> auto call(F body)
{
    return detail::call_op<F, detail::in_task>(std::move(body), detail::in_task{0});
}

/** The same with a stack of its own, as from sley_stack_size(). */
template <class F> auto call(size_t stack_bytes, F body)
{
    return detail::call_op<F, detail::in_task>(std::move(body),
                                               detail::in_task{stack_bytes ? stack_bytes : 1});
}

/** As call(), on a thread that may block, as with sley_blocking(). */
template <class F> auto call_blocking(F body)
{
    return detail::call_op<F, detail::on_blocking_thread>(std::move(body), {});
}

} // namespace sley

#endif
