/* Typed futures: handles to ops that run beside the caller, and that keep their value. */
#ifndef SLEY_CPP_SPAWN_HPP
#define SLEY_CPP_SPAWN_HPP

#include <sley/cpp/call.hpp>

#include <atomic>

namespace sley
{

template <class T = void> class spawned;

namespace detail
{

/* The outcome of a spawned op. The op and its handle each drop it once, and the second frees it. */
template <class T> struct shared_outcome : allocated<stored<T>>, result<T> {
    void drop() noexcept
    {
        /* Acquire and release: the one that frees it has seen all that the other did with it. */
        if (dropped.load(std::memory_order_acquire) ||
            dropped.exchange(true, std::memory_order_acq_rel)) {
            if (this->why().exception) /* Nobody has taken it. */
                report(this->why());
            delete this;
        }
    }

    std::atomic<bool> dropped{false};
};

/* Gives an op of C that runs `child`, stores its outcome in `out`, and drops that. */
template <class Op, class T> sley_op *make_for(Op &&child, shared_outcome<T> *out)
{
    if constexpr (std::is_same_v<Op, coro<T>>) {
        return child.make_for(out);
    } else {
        using both = std::pair<Op, shared_outcome<T> *>;
        auto *box = new boxed<both>(both(std::forward<Op>(child), out));
        if (!box) {
            out->drop();
            return nullptr;
        }
        auto finish = [](ssize_t code, void *arg) noexcept {
            auto *self = static_cast<boxed<both> *>(arg);
            shared_outcome<T> *to = self->value.second;
            result<T> outcome = self->value.first.take(code);
            ssize_t own = Op::is_raw ? code : outcome.why().code;
            if (outcome)
                to->emplace(std::move(*outcome));
            else
                to->set_failure(outcome.why());
            delete self;
            to->drop();
            return own;
        };
        return sley_translate(box->value.first.make(), finish, box);
    }
}

/* Waits for a `spawned<T>`. `Held` is that type, or a reference to it. */
template <class Held, class T> class [[nodiscard]] join_op : public typed_op<join_op<Held, T>, T>
{
  public:
    static constexpr bool may_be_ready = true;

    explicit join_op(Held &&from) noexcept : from_(std::forward<Held>(from)) {}
    bool ready() noexcept { return from_.collect(); }

    sley_op *make() noexcept
    {
        return from_.future_ ? sley_join(from_.future_.get()) : sley_ready(from_.now_.why().code);
    }

    result<T> take(ssize_t code)
    {
        if (code < 0 ? !from_.ended_with(code) : !from_.collect())
            return failure(code);
        took_ = !from_.empty_;
        return from_.take();
    }

    /* A join whose op has just ended on another thread succeeds even though it is cancelled. */
    void give_back(result<T> &lost)
    {
        if (!std::exchange(took_, false))
            return;
        from_.now_.take_over(lost);
        from_.empty_ = false;
    }

    SLEY__EAGER T value(ssize_t code)
    {
        if (code >= 0 && from_.now_.ok() && !std::exchange(from_.empty_, true))
            return std::move(from_.now_).value();
        return take(code).value();
    }

  private:
    Held from_;
    bool took_ = false;
};

/* A join of an lvalue borrows it, so that a join which is cancelled can be made again. */
template <class T> struct adapter<spawned<T>> {
    static join_op<spawned<T> &, T> adapt(spawned<T> &x) noexcept
    {
        return join_op<spawned<T> &, T>(x);
    }
    static join_op<spawned<T>, T> adapt(spawned<T> &&x) noexcept
    {
        return join_op<spawned<T>, T>(std::move(x));
    }
};

struct spawner;

} // namespace detail

/** A handle to an op that runs beside its starter. Awaiting it waits for the op and takes its
 * value, once. A wait that is cancelled takes nothing, and the op goes on. So it does at the
 * handle's end.
 *
 * Thread:  any, one at a time. */
template <class T> class [[nodiscard]] spawned
{
  public:
    /** One that is empty. */
    spawned() = default;

    /** Leaves `other` empty. */
    spawned(spawned &&other) noexcept { take_over(other); }

    /** Drops its own op, which goes on, and leaves `other` empty. */
    spawned &operator=(spawned &&other) noexcept
    {
        if (this != &other) {
            report_untaken();
            take_over(other);
        }
        return *this;
    }

    SLEY__EAGER ~spawned() { report_untaken(); }

    /** Tells whether the op has ended. */
    bool done() const noexcept { return sley_future_done(future_.get(), nullptr); }
    /** Cancels the op without waiting, as sley_future_cancel() does. */
    void cancel() const noexcept { sley_future_cancel(future_.get()); }

  private:
    friend detail::spawner;
    template <class, class> friend class detail::join_op;

    static void drop(detail::shared_outcome<T> *outcome) noexcept { outcome->drop(); }

    void report_untaken() noexcept
    {
        if (now_.why().exception)
            detail::report(now_.why());
    }

    void take_over(spawned &other) noexcept
    {
        now_.take_over(other.now_);
        future_ = std::move(other.future_);
        outcome_ = std::move(other.outcome_);
        empty_ = std::exchange(other.empty_, true);
    }

    /* Tells whether the op has ended, and if so brings its outcome to `now_`. */
    bool collect() noexcept { return !future_ || collect_from_future(); }

    bool collect_from_future() noexcept
    {
        ssize_t code = 0;
        if (!sley_future_done(future_.get(), &code))
            return false;
        if (outcome_->ok() || outcome_->why().code == code)
            now_.take_over(*outcome_.get());
        else
            now_.set_failure(failure(code)); /* It could not start. */
        future_.reset();
        outcome_.reset();
        return true;
    }

    /* Tells the op's own failure from that of a join which was cancelled. */
    bool ended_with(ssize_t code) noexcept
    {
        ssize_t own = now_.why().code;
        return (!future_ || sley_future_done(future_.get(), &own)) && own == code && collect();
    }

    result<T> take()
    {
        if (std::exchange(empty_, true))
            return refuse();
        return std::move(now_);
    }

    static failure refuse() noexcept
    {
        sley_log("a sley::spawned that is empty was awaited: its value can be taken only once");
        return failure(-EINVAL);
    }

    /* An op that has ended at once, or whose end has been seen, has neither of the two handles. */
    result<T> now_ = failure(-ENOMEM);
    future future_;
    handle<detail::shared_outcome<T>, drop> outcome_;
    bool empty_ = true;
};

namespace detail
{

struct spawner {
    /* `start` gives the future of an op of C. */
    template <class Op, class Start> static auto spawn(Op &&child, Start start)
    {
        using T = typename Op::value_type;
        spawned<T> handle;
        handle.empty_ = false;
        if (auto *outcome = new shared_outcome<T>) {
            handle.outcome_.reset(outcome);
            handle.future_.reset(start(detail::make_for(std::forward<Op>(child), outcome)));
        }
        return handle;
    }

    /* A coroutine that ends at once allocates nothing but its frame. */
    template <class T> static spawned<T> spawn_here(coro<T> &&child)
    {
        spawned<T> handle;
        handle.empty_ = false;
        if (auto *waiting = child.start_into(handle.now_))
            share(handle, *waiting);
        return handle;
    }

    template <class T, class Promise>
    static void share(spawned<T> &handle, Promise &waiting) noexcept
    {
        handle.outcome_.reset(new shared_outcome<T>);
        handle.future_.reset(coro<T>::future_for(waiting, handle.outcome_.get()));
    }

    template <class Op> static auto spawn_here(Op &&child)
    {
        return spawn(std::forward<Op>(child), sley_spawn);
    }
};

} // namespace detail

/** Starts `x` in the caller's scope, as sley_spawn() does, and gives a handle to its value. */
template <class X> spawned<detail::value_of<X>> spawn(X &&x)
{
    return detail::spawner::spawn_here(detail::adapt(std::forward<X>(x)));
}

/** The same on another executor, as sley_spawn_on() does. */
template <class X> spawned<detail::value_of<X>> spawn_on(executor_ref ex, X &&x)
{
    return detail::spawner::spawn(detail::adapt(std::forward<X>(x)),
                                  [ex](sley_op *child) { return sley_spawn_on(ex, child); });
}

} // namespace sley

#endif
