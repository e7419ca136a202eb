/* Typed combinators with one child. */
#ifndef SLEY_CPP_WRAPPER_HPP
#define SLEY_CPP_WRAPPER_HPP

#include <sley/cpp/call.hpp>

#include <string>

namespace sley
{
namespace detail
{

/* `Op` inside the wrapper of C that `Wrap` puts around its op. */
template <class Op, class Wrap>
class [[nodiscard]] wrapped_op : public typed_op<wrapped_op<Op, Wrap>, typename Op::value_type>
{
  public:
    static constexpr bool is_raw = Op::is_raw;

    wrapped_op(Op &&child, Wrap wrap) : child_(std::move(child)), wrap_(std::move(wrap)) {}
    sley_op *make() noexcept { return wrap_(child_.make()); }
    auto take(ssize_t code) { return child_.take(code); }
    template <class Outcome> void give_back(Outcome &lost) { child_.give_back(lost); }

  private:
    Op child_;
    Wrap wrap_;
};

template <class X, class Wrap> wrapped_op<op_for<X>, Wrap> wrap(X &&x, Wrap how)
{
    return {detail::adapt(std::forward<X>(x)), std::move(how)};
}

/* Takes the outcome of `child`. For an op of C, that counts a negative result as a failure. */
template <class Op> result<typename Op::value_type> take_checked(Op &child, ssize_t code)
{
    auto outcome = child.take(code);
    if (Op::is_raw && outcome && code < 0)
        outcome.set_failure(failure(code));
    return outcome;
}

template <class Op>
class [[nodiscard]] attempt_op : public typed_op<attempt_op<Op>, result<typename Op::value_type>>
{
    using T = result<typename Op::value_type>;

  public:
    explicit attempt_op(Op &&child) : child_(std::move(child)) {}
    sley_op *make() noexcept { return child_.make(); }
    result<T> take(ssize_t code) { return result<T>(take_checked(child_, code)); }

    void give_back(result<T> &lost)
    {
        if (lost)
            child_.give_back(*lost);
    }

  private:
    Op child_;
};

template <class Op, class Slot>
class [[nodiscard]] into_op : public typed_op<into_op<Op, Slot>, void>
{
    using T = typename Op::value_type;
    static constexpr bool keeps_failure = std::is_same_v<Slot, result<T>>;

  public:
    static constexpr bool is_raw = Op::is_raw && !keeps_failure;

    into_op(Op &&child, Slot &slot) : child_(std::move(child)), slot_(&slot) {}
    sley_op *make() noexcept { return child_.make(); }

    result<void> take(ssize_t code)
    {
        result<T> outcome = keeps_failure ? take_checked(child_, code) : child_.take(code);
        result<void> own = outcome ? result<void>(std::monostate()) : outcome.why();
        if constexpr (keeps_failure)
            slot_->take_over(outcome);
        else if (outcome)
            keep(*slot_, std::move(*outcome));
        return own;
    }

  private:
    static void keep(std::optional<stored<T>> &slot, stored<T> &&value)
    {
        slot.emplace(std::move(value));
    }
    template <class Other> static void keep(Other &slot, stored<T> &&value)
    {
        slot = std::move(value);
    }

    Op child_;
    Slot *slot_;
};

} // namespace detail

/** Gives a sley::result of the value of `x`, and so never throws. */
template <class X> auto attempt(X &&x)
{
    return detail::attempt_op<detail::op_for<X>>(detail::adapt(std::forward<X>(x)));
}

/** Moves the value of `x` to `*slot`, even if `x` loses a race, and has no value itself. The slot
 * is a `T` or a std::optional of it, which a failure leaves as it is, or a sley::result, which gets
 * the failure too. It is filled by the time that the await returns, and borrowed until then. */
template <class Slot, class X> auto into(Slot *slot, X &&x)
{
    return detail::into_op<detail::op_for<X>, Slot>(detail::adapt(std::forward<X>(x)), *slot);
}

/** The same, for a reference to the slot. */
template <class Slot, class X, std::enable_if_t<!std::is_pointer_v<Slot>, int> = 0>
auto into(Slot &slot, X &&x)
{
    return sley::into(&slot, std::forward<X>(x));
}

/** Runs `x` on another executor, as sley_on() does. */
template <class X> auto on(executor_ref ex, X &&x)
{
    return detail::wrap(std::forward<X>(x), [ex](sley_op *child) { return sley_on(ex, child); });
}

/** Runs `x` in a scope of its own, as sley_scope_ok() does: it ends after all that `x` has started,
 * and the first failure cancels the rest. */
template <class X> auto scoped(X &&x)
{
    using body = detail::settled<detail::op_for<X>>;
    return detail::wrap(body(detail::adapt(std::forward<X>(x))), sley_scope_ok);
}

/** Runs `x` with `value` under `key`, as sley_with() does. */
template <class X> auto with(const void *key, void *value, X &&x)
{
    return detail::wrap(std::forward<X>(x),
                        [=](sley_op *child) { return sley_with(key, value, child); });
}

/** Names `x` for dumps and traces, as sley_named() does. */
template <class X> auto named(std::string name, X &&x)
{
    return detail::wrap(std::forward<X>(x), [text = std::move(name)](sley_op *child) {
        return sley_named(text.c_str(), child);
    });
}

} // namespace sley

#endif
