/* Typed ops, which give a value where an op of C gives a number, and how they meet those of C. */
#ifndef SLEY_CPP_TYPED_OP_HPP
#define SLEY_CPP_TYPED_OP_HPP

#include <sley/cpp/handle.hpp>
#include <sley/cpp/memory.hpp>
#include <sley/cpp/result.hpp>

namespace sley
{

template <class T = void> class coro;

namespace detail
{

struct typed_op_tag {
};

/* The base class of every typed op. `Self` can be moved until it runs, and has two members:
 *
 *   sley_op *make() noexcept     Gives the op of C that does the work, and which borrows `Self`.
 *   result<T> take(ssize_t code) Is called exactly once when that op is gone, even for a loser,
 * with the result that the op or its wrappers gave.
 *
 * So the value waits in the awaiter's own frame, and a typed op allocates nothing more than C. */
template <class Self, class T> struct typed_op : typed_op_tag {
    using value_type = T;

    /* It never fails. The result of its op of C, which may be a negative errno, is its value if it
     * has one. */
    static constexpr bool is_raw = false;
    /* Its op fails just when it has no value, and its `code()` then gives that op's result. Its
     * `outcome()` is a reference to what take(code()) would give. */
    static constexpr bool knows_code = false;
    /* It has no state, and its value is its code. */
    static constexpr bool is_code_alone = false;
    /* It has a `ready()` that tells whether take(0) would do without an op, and a `value(code)`
     * that is take(code).value(). */
    static constexpr bool may_be_ready = false;

    /* Offers it what take() gave, after it has lost a race. What it leaves there is destroyed. */
    static void give_back(result<T> &) noexcept {}

    /* Gives an op of C that owns this one. */
    [[nodiscard]] sley_op *release()
    {
        refuse_bool<T>();
        auto *box = new boxed<Self>(static_cast<Self &&>(*this));
        if (!box)
            return nullptr;
        auto finish = [](ssize_t code, void *arg) noexcept {
            auto *self = static_cast<boxed<Self> *>(arg);
            ssize_t value = code_of(self->value.take(code));
            delete self;
            return is_code<T> || code >= 0 ? value : code;
        };
        return sley_translate(box->value.make(), finish, box);
    }

    operator sley_op *() && { return static_cast<Self &>(*this).release(); }
    explicit operator bool() && = delete;
};

/* An op of C. It gives its result as it is, and so never fails. */
class [[nodiscard]] raw_op : public typed_op<raw_op, ssize_t>
{
  public:
    static constexpr bool is_raw = true, is_code_alone = true;

    explicit raw_op(sley_op *owned) noexcept : op_(owned) {}
    sley_op *make() noexcept { return op_.release(); }
    sley_op *release() noexcept { return make(); }
    static result<ssize_t> take(ssize_t code) noexcept { return code; }

  private:
    op op_;
};

/* The result for a code that is a count, or that only tells of success if `T` is void. */
template <class T> result<T> from_code(ssize_t code) noexcept
{
    if (code < 0)
        return failure(code);
    if constexpr (std::is_void_v<T>)
        return std::monostate();
    else
        return static_cast<T>(code);
}

/* Gives the outcome that an op has stored, unless a wrapper such as a timeout has replaced it. */
template <class T> result<T> take_stored(result<T> &outcome, ssize_t code)
{
    if (code < 0 && code != outcome.why().code)
        outcome.set_failure(failure(code));
    return std::move(outcome);
}

/* An op of C whose negative result is a failure. */
template <class T> class [[nodiscard]] checked_op : public typed_op<checked_op<T>, T>
{
  public:
    static constexpr bool is_code_alone = true;

    explicit checked_op(sley_op *owned) noexcept : op_(owned) {}
    sley_op *make() noexcept { return op_.release(); }
    sley_op *release() noexcept { return make(); }
    static result<T> take(ssize_t code) noexcept { return from_code<T>(code); }

  private:
    op op_;
};

/* The op that `make(state)` gives. If that succeeds, the value is `finish(state, code)`. */
template <class State, class Make, class Finish>
class [[nodiscard]] state_op
    : public typed_op<state_op<State, Make, Finish>, std::invoke_result_t<Finish, State &, ssize_t>>
{
    using T = std::invoke_result_t<Finish, State &, ssize_t>;

  public:
    state_op(State state, Make how, Finish finish)
        : state_(std::move(state)), make_(std::move(how)), finish_(std::move(finish))
    {
    }

    sley_op *make() noexcept { return make_(state_); }

    result<T> take(ssize_t code)
    {
        result<T> outcome = failure(code);
        if (code >= 0)
            capture(outcome, [&] { return finish_(state_, code); });
        return outcome;
    }

  private:
    State state_;
    Make make_;
    Finish finish_;
};

/* `Op`, with its outcome taken as soon as its op has ended. That is for a parent which has to know
 * of a failure at once, and for one whose own result does not tell that of each child. */
template <class Op>
class [[nodiscard]] settled_op : public typed_op<settled_op<Op>, typename Op::value_type>
{
  public:
    static constexpr bool is_raw = Op::is_raw, knows_code = true;

    explicit settled_op(Op &&child) : child_(std::move(child)) {}
    settled_op(settled_op &&other) noexcept : child_(std::move(other.child_)) {}

    sley_op *make() noexcept { return sley_translate(child_.make(), settle, this); }
    ssize_t code() const noexcept { return code_; }
    auto &outcome() noexcept { return *outcome_; }
    template <class Outcome> void give_back(Outcome &lost) { child_.give_back(lost); }

    auto take(ssize_t code)
    {
        if constexpr (is_raw && std::is_void_v<typename Op::value_type>)
            return std::move(*outcome_);
        else if constexpr (is_raw)
            return result<ssize_t>(code);
        else
            return take_stored(*outcome_, code);
    }

  private:
    static ssize_t settle(ssize_t code, void *arg) noexcept
    {
        auto *self = static_cast<settled_op *>(arg);
        self->outcome_.emplace(self->child_.take(code));
        return self->code_ = is_raw ? code : self->outcome_->why().code;
    }

    Op child_;
    ssize_t code_ = -ECANCELED;
    std::optional<result<typename Op::value_type>> outcome_{std::in_place};
};

template <class Op> using settled = std::conditional_t<Op::knows_code, Op, settled_op<Op>>;

template <class X> using plain = std::remove_cv_t<std::remove_reference_t<X>>;

/* `adapter<X>::adapt(x)` gives the typed op for an `X`, or a reference to it. */
template <class X, class = void> struct adapter {
};

template <class X> struct adapter<X, std::enable_if_t<std::is_base_of_v<typed_op_tag, X>>> {
    static X &&adapt(X &x) noexcept { return std::move(x); }
    static X &&adapt(X &&x) noexcept { return std::move(x); }
};

template <> struct adapter<sley_op *> {
    static raw_op adapt(sley_op *x) noexcept { return raw_op(x); }
};

template <> struct adapter<op> {
    static raw_op adapt(op &x) noexcept { return raw_op(x.release()); }
    static raw_op adapt(op &&x) noexcept { return adapt(x); }
};

template <class X> using adapted = decltype(adapter<std::decay_t<X>>::adapt(std::declval<X>()));
template <class X> using op_for = plain<adapted<X>>;
template <class X> using value_of = typename op_for<X>::value_type;

template <class X> adapted<X> adapt(X &&x)
{
    return adapter<std::decay_t<X>>::adapt(std::forward<X>(x));
}

template <class X, class = void> inline constexpr bool is_op = false;
template <class X> inline constexpr bool is_op<X, std::void_t<adapted<X>>> = true;

} // namespace detail

/** Runs `x` as sley_await() does, in a task or on a plain thread, and gives its value. It throws
 * what `x` threw, or a sley::error. An op of C gives its result, and never throws. */
template <class X> detail::value_of<X> await(X &&x)
{
    auto &&typed = detail::adapt(std::forward<X>(x));
    return typed.take(sley_await(typed.make())).value();
}

/** Gives an op of C that owns `x`. It yields the value of `x` if that is an integer, and else 0 or
 * a negative errno. A typed op that is an rvalue converts in the same way by itself. */
template <class X> [[nodiscard]] sley_op *to_op(X &&x)
{
    return detail::adapt(std::forward<X>(x)).release();
}

/** sley_start(). */
template <class X> int start(X &&x) { return sley_start(sley::to_op(std::forward<X>(x))); }

/** sley_start_on(). */
template <class X> int start_on(executor_ref ex, X &&x)
{
    return sley_start_on(ex, sley::to_op(std::forward<X>(x)));
}

/** Makes `c_op` a typed op with a value of `T`, so that a negative result is a failure. */
template <class T = size_t> detail::checked_op<T> checked(sley_op *c_op) noexcept
{
    return detail::checked_op<T>(c_op);
}

/** Fails with `code`, a negative errno. Awaiting it is how a coroutine fails with no `throw`. */
inline detail::checked_op<void> fail_with(ssize_t code) noexcept
{
    sley_op *failing = sley_ready(code < 0 ? code : -EINVAL);
    return checked<void>(sley_shield(SLEY_FOREVER, failing));
}

} // namespace sley

#endif
