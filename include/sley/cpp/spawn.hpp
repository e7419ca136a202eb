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
        if (!shared && !dropped.load(std::memory_order_relaxed)) {
            dropped.store(true, std::memory_order_relaxed);
        } else if (dropped.load(std::memory_order_acquire) ||
                   dropped.exchange(true, std::memory_order_acq_rel)) {
            if (this->why().exception) /* Nobody has taken it. */
                report(this->why());
            delete this;
        }
    }

    std::atomic<bool> dropped{false};
    bool shared = false; /* Until then, only the thread that spawns can reach it. */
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
    bool ready() const noexcept { return from_.done(); }
    sley_op *make() noexcept { return sley_join(from_.get()); }

    result<T> take(ssize_t code)
    {
        ssize_t own = 0;
        if (!sley_future_done(from_.get(), &own) || (code < 0 && code != own))
            return failure(code);
        return from_.take(own);
    }

  private:
    Held from_;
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

    /** Tells whether the op has ended. */
    bool done() const noexcept { return sley_future_done(get(), nullptr); }
    /** Cancels the op without waiting, as sley_future_cancel() does. */
    void cancel() const noexcept { sley_future_cancel(get()); }
    /** The future, for the calls of C. */
    sley_future *get() const noexcept { return future_.get(); }

  private:
    friend detail::spawner;
    template <class, class> friend class detail::join_op;

    static void drop(detail::shared_outcome<T> *outcome) noexcept { outcome->drop(); }

    /* For a future that has ended with `code`. */
    result<T> take(ssize_t code)
    {
        if (!future_)
            return failure(code);
        if (!outcome_) {
            sley_log("a sley::spawned was awaited again: its value can be taken only once");
            return failure(-EINVAL);
        }
        auto from = std::move(outcome_);
        if (from->ok())
            return std::move(*from.get());
        result<T> failed = from->why().code == code ? from->why() : failure(code);
        from->set_failure(failure(code));
        return failed;
    }

    future future_;
    handle<detail::shared_outcome<T>, drop> outcome_;
};

namespace detail
{

struct spawner {
    /* `start` gives the future of an op of C. */
    template <class Op, class Start> static auto spawn(Op &&child, bool elsewhere, Start start)
    {
        using T = typename Op::value_type;
        spawned<T> handle;
        if (auto *outcome = new shared_outcome<T>) {
            handle.outcome_.reset(outcome);
            outcome->shared = elsewhere;
            handle.future_.reset(start(detail::make_for(std::forward<Op>(child), outcome)));
            if (!elsewhere)
                outcome->shared = true;
        }
        return handle;
    }
};

} // namespace detail

/** Starts `x` in the caller's scope, as sley_spawn() does, and gives a handle to its value. */
template <class X> spawned<detail::value_of<X>> spawn(X &&x)
{
    return detail::spawner::spawn(detail::adapt(std::forward<X>(x)), false, sley_spawn);
}

/** The same on another executor, as sley_spawn_on() does. */
template <class X> spawned<detail::value_of<X>> spawn_on(executor_ref ex, X &&x)
{
    return detail::spawner::spawn(detail::adapt(std::forward<X>(x)), true,
                                  [ex](sley_op *child) { return sley_spawn_on(ex, child); });
}

} // namespace sley

#endif
