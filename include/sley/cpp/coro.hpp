/* sley::coro, a C++20 coroutine that is an op. */
#ifndef SLEY_CPP_CORO_HPP
#define SLEY_CPP_CORO_HPP

#include <sley/cpp/frame.hpp>
#include <sley/cpp/time.hpp>

namespace sley
{

namespace detail
{

template <class T> struct promise;

/* Awaits a typed op. `Held` is its type, or a reference to one that outlives the await.
 *
 * Each awaiter keeps its own result, because gcc runs all the awaits of an expression such as
 * `f(co_await a, co_await b)` before it asks for the value of any. */
template <class Held, class Promise> class awaiter
{
    using Op = plain<Held>;
    using T = typename Op::value_type;

  public:
    static bool await_ready() noexcept { return false; }

#ifdef __cpp_exceptions
    template <class X> awaiter(X &&x, Promise &) : op_(detail::adapt(std::forward<X>(x))) {}

    template <class P> bool await_suspend(std::coroutine_handle<P> awaiting) noexcept
    {
        return start(awaiting.promise().root());
    }

    SLEY__EAGER T await_resume()
    {
        if constexpr (std::is_same_v<Op, coro<T>>)
            return std::move(op_.outcome_).value();
        else if constexpr (Op::may_be_ready)
            return op_.value(code_);
        else
            return op_.take(code_).value();
    }
#else
    template <class X>
    awaiter(X &&x, Promise &awaiting) : op_(detail::adapt(std::forward<X>(x))), promise_(awaiting)
    {
    }

    bool await_suspend(std::coroutine_handle<>) noexcept
    {
        promise_.pending = this;
        promise_.fails = fails;
        return start(promise_.root()) || fails(this);
    }

    T await_resume() { return std::move(*outcome_).value(); }
#endif

  private:
    /* Tells whether the coroutine is suspended. */
    SLEY__EAGER bool start(frame &root) noexcept
    {
        if constexpr (std::is_same_v<Op, yield_op>) {
            return sley_coroutine_yield(&root.op, &code_);
        } else if constexpr (std::is_same_v<Op, coro<T>>) {
            if (op_.promise_) {
                root.call(op_.hand_over(&op_.outcome_));
                return true;
            }
        } else if constexpr (Op::may_be_ready) {
            if (op_.ready())
                return false;
        }
        return sley_coroutine_await(&root.op, op_.make(), &code_);
    }

    Held op_;
    ssize_t code_ = 0;

#ifndef __cpp_exceptions
    static bool fails(void *arg) noexcept
    {
        auto *self = static_cast<awaiter *>(arg);
        self->promise_.fails = nullptr;
        if (self->outcome_.emplace(self->op_.take(self->code_)))
            return false;
        self->promise_.set_failure(self->outcome_->why());
        return self->promise_.failed = true;
    }

    Promise &promise_;
    std::optional<result<T>> outcome_;
#endif
};

#ifdef __cpp_exceptions
/* Awaits a typed op whose outcome follows from its code alone. That takes one word of the frame. */
template <class Op, class Promise> class code_awaiter
{
  public:
    template <class X> code_awaiter(X &&x, Promise &)
    {
        if constexpr (!std::is_same_v<Op, yield_op>)
            op_ = detail::adapt(std::forward<X>(x)).make();
    }

    static bool await_ready() noexcept { return false; }

    template <class P> bool await_suspend(std::coroutine_handle<P> awaiting) noexcept
    {
        sley_op *unstarted = op_;
        frame &root = awaiting.promise().root();
        code_ = 0;
        if constexpr (std::is_same_v<Op, yield_op>)
            return sley_coroutine_yield(&root.op, &code_);
        else
            return sley_coroutine_await(&root.op, unstarted, &code_);
    }

    typename Op::value_type await_resume() const
    {
        if constexpr (!Op::is_raw)
            insist(code_);
        return static_cast<typename Op::value_type>(code_);
    }

  private:
    union {
        sley_op *op_ = nullptr;
        ssize_t code_;
    };
};

template <class X, class Promise>
using awaiter_for = std::conditional_t<op_for<X>::is_code_alone, code_awaiter<op_for<X>, Promise>,
                                       awaiter<adapted<X>, Promise>>;
#else
template <class X, class Promise> using awaiter_for = awaiter<adapted<X>, Promise>;
#endif

template <class T> struct promise_base : frame {
    /* Where its outcome goes. If this is NULL, C code runs the op and gets a number alone. */
    result<T> *out = nullptr;

    static coro<T> get_return_object_on_allocation_failure() noexcept { return coro<T>(nullptr); }
    static std::suspend_always initial_suspend() noexcept { return {}; }
    static std::suspend_always final_suspend() noexcept { return {}; }

    void unhandled_exception() noexcept
    {
#ifdef __cpp_exceptions
        set_failure(current_failure());
#endif
    }

    void set_code(ssize_t code) noexcept
    {
        if (innermost)
            op.result = code;
    }

    void set_failure(failure why) noexcept
    {
        set_code(out ? why.code : report(why));
        if (out)
            out->set_failure(std::move(why));
    }

    template <class X> awaiter_for<X, promise_base> await_transform(X &&x)
    {
        return {std::forward<X>(x), *this};
    }
};

template <class T> struct promise : promise_base<T> {
    coro<T> get_return_object() noexcept { return coro<T>(this); }

    void return_value(T &&value) { give(std::move(value)); }
    void return_value(const T &value) { give(value); }

  private:
    template <class Value> void give(Value &&value)
    {
        this->set_code(0);
        if (this->out)
            this->out->fill(std::forward<Value>(value));
        else if constexpr (is_code<T>)
            this->set_code(static_cast<ssize_t>(value));
    }
};

template <> struct promise<void> : promise_base<void> {
    coro<void> get_return_object() noexcept;

    void return_void() noexcept
    {
        set_code(0);
        if (out)
            out->fill();
    }
};

template <class T> class [[nodiscard]] stackful_op : public typed_op<stackful_op<T>, T>
{
  public:
    explicit stackful_op(coro<T> &&body) noexcept : body_(std::move(body)) {}
    sley_op *make() noexcept { return body_.make_task(); }
    result<T> take(ssize_t code) { return body_.take(code); }

  private:
    coro<T> body_;
};

} // namespace detail

/** A coroutine that gives a `T`. It has no stack, and does nothing until it is run as an op, once.
 * It can `co_await` any `sley_op *`, typed op or other coroutine.
 *
 * Yields:  to C code, its value if that is an integer, and else 0; or the errno of its failure.
 * Cancel:  what it awaits is cancelled, and so are later awaits. It runs to its end.
 * Thread:  it stays on the one where it begins.
 * Borrows: what its parameters refer to, and a lambda's captures, until it has ended. */
template <class T> class [[nodiscard]] coro : public detail::typed_op<coro<T>, T>
{
  public:
    /** For the compiler. */
    using promise_type = detail::promise<T>;

    /** One that is empty, and would fail with -EINVAL. */
    coro() = default;

    /** Leaves `other` empty. */
    coro(coro &&other) noexcept
        : promise_(std::exchange(other.promise_, nullptr)),
          outcome_(failure(other.lacks_memory() ? -ENOMEM : -ECANCELED))
    {
    }

    /** Discards its own coroutine, and leaves `other` empty. */
    coro &operator=(coro &&other) noexcept
    {
        coro taken(std::move(other));
        std::swap(promise_, taken.promise_);
        outcome_.set_failure(taken.outcome_.why());
        return *this;
    }

    /** Discards the coroutine if it has not been run. */
    SLEY__EAGER ~coro()
    {
        if (promise_)
            promise_->handle().destroy();
    }

    /** As sley::to_op(). */
    [[nodiscard]] sley_op *release() noexcept
    {
        detail::refuse_bool<T>();
        return promise_ ? to_op(hand_over(nullptr)) : unusable();
    }

    /* What detail::typed_op asks for. */
    /// \cond
    static constexpr bool knows_code = true;

    sley_op *make() noexcept { return promise_ ? to_op(hand_over(&outcome_)) : unusable(); }
    ssize_t code() const noexcept { return outcome_.why().code; }
    result<T> &outcome() noexcept { return outcome_; }
    result<T> take(ssize_t code) { return detail::take_stored(outcome_, code); }

    /* Gives an op that stores its outcome in `owner`, and at its end calls `owner->drop()`. */
    template <class Owner> sley_op *make_for(Owner *owner) noexcept
    {
        if (promise_)
            return sley_coroutine_op(&hand_over(owner).op,
                                     detail::frame::op_class<end_for<Owner>>());
        sley_op *failing = unusable();
        owner->set_failure(outcome_.why());
        owner->drop();
        return failing;
    }

    /* Starts it in the caller's scope. If it ends at once, this gives NULL, with the outcome in
     * `now`. Otherwise future_for() is due. */
    promise_type *start_into(result<T> &now) noexcept
    {
        promise_type *root = std::exchange(promise_, nullptr);
        if (!root) {
            sley_discard(unusable());
            now.set_failure(outcome_.why());
            return nullptr;
        }
        root->out = &now;
        return sley_coroutine_start(&root->op, detail::frame::op_class()) ? nullptr : root;
    }

    /* Sends the outcome to `owner`, as make_for() does. For want of memory, which a NULL `owner`
     * also means, it cancels the coroutine and gives NULL. */
    template <class Owner> static sley_future *future_for(promise_type &root, Owner *owner) noexcept
    {
        root.out = owner;
        sley_future *made =
            sley_coroutine_future(&root.op, owner ? detail::frame::op_class<end_for<Owner>>()
                                                  : detail::frame::op_class());
        if (owner)
            return made;
        sley_future_cancel(made);
        sley_future_release(made);
        return nullptr;
    }

    /* Gives a task that runs it. There every await parks the task, so run() returns at the end. */
    sley_op *make_task() noexcept
    {
        auto body = [](void *arg) noexcept {
            auto *self = static_cast<coro *>(arg);
            promise_type &root = self->hand_over(&self->outcome_);
            root.run();
            root.handle().destroy();
            return self->code();
        };
        return promise_ ? sley_task(body, this) : unusable();
    }
    /// \endcond

  private:
    friend promise_type;
    friend detail::promise_base<T>;
    template <class, class> friend class detail::awaiter;

    explicit coro(promise_type *promise) noexcept
        : promise_(promise), outcome_(failure(promise ? -ECANCELED : -ENOMEM))
    {
    }

    template <class Owner> static void end_for(detail::frame &root) noexcept
    {
        auto *owner = static_cast<Owner *>(static_cast<promise_type &>(root).out);
        root.handle().destroy();
        owner->drop();
    }

    static sley_op *to_op(detail::frame &root) noexcept
    {
        return sley_coroutine_op(&root.op, detail::frame::op_class());
    }

    bool lacks_memory() const noexcept { return code() == -ENOMEM; }

    promise_type &hand_over(result<T> *out) noexcept
    {
        promise_->out = out;
        return *std::exchange(promise_, nullptr);
    }

    sley_op *unusable() noexcept
    {
        if (lacks_memory())
            return nullptr;
        sley_log("a sley::coro that is empty was run: each runs once, and not after a move");
        outcome_.set_failure(failure(-EINVAL));
        return sley_ready(-EINVAL);
    }

    promise_type *promise_ = nullptr;
    result<T> outcome_; /* It stays -ECANCELED if the coroutine never starts. */
};

inline coro<void> detail::promise<void>::get_return_object() noexcept { return coro<void>(this); }

/** Runs a coroutine, and those that it awaits directly, in a task. That costs a stack, and allows
 * what needs one: a sley::scope, a sley_monitor, and code that calls sley_await(). */
template <class T> auto with_stack(coro<T> body) { return detail::stackful_op<T>(std::move(body)); }

/** The same for the coroutine that `make_body()` gives. */
template <class F> auto with_stack(F make_body)
{
    return detail::adapt([fn = std::move(make_body)]() mutable { return sley::with_stack(fn()); });
}

} // namespace sley

#endif
