/* Guards, which end a scope or give up a lock at the end of their block. */
#ifndef SLEY_CPP_GUARD_HPP
#define SLEY_CPP_GUARD_HPP

#include <sley/cpp/typed_op.hpp>

namespace sley
{

/** Makes the rest of its block a scope, as SLEY_SCOPE does: its end waits for all that was started
 * there. If an exception ends the block, it first cancels all of that. Declare it below the locals
 * that those ops use.
 *
 * Its destructor waits, and so needs a stack: that of a task, a plain thread or sley::with_stack().
 * Elsewhere the constructor logs a line and throws a sley::error of -EDEADLK. */
class scope
{
  public:
    scope() : block_(&storage_)
    {
        if (!sley_can_await()) {
            sley_log("a sley::scope cannot wait in a coroutine or a callback: run the coroutine "
                     "through sley::with_stack, or await sley::scoped");
            failure(-EDEADLK).raise();
        }
        sley_scope_enter(block_, false);
    }

    scope(const scope &) = delete;
    scope &operator=(const scope &) = delete;

    ~scope()
    {
        if (std::uncaught_exceptions() > exceptions_)
            sley_scope_cancel(0);
        sley_scope_leave(&block_);
    }

  private:
    sley_scope_block storage_, *block_;
    int exceptions_ = std::uncaught_exceptions();
};

/** Holds a sley_mutex, and unlocks it at its own end or at `reset()`. */
using lock_guard = handle<sley_mutex, sley_mutex_unlock>;
/** The same for a reader's hold of a sley_rwlock. */
using read_guard = handle<sley_rwlock, sley_rwlock_read_unlock>;
/** The same for the writer's hold. */
using write_guard = handle<sley_rwlock, sley_rwlock_write_unlock>;

namespace detail
{

template <class Guard, class Lock> auto guarded(Lock &lock, sley_op *(*acquire)(Lock *))
{
    return state_op(&lock, acquire, [](Lock *held, ssize_t) { return Guard(held); });
}

inline void release_unit(sley_semaphore *s) noexcept { sley_semaphore_release(s, 1); }

} // namespace detail

/** Holds one unit of a sley_semaphore. */
using permit = handle<sley_semaphore, detail::release_unit>;

/** Describes locking `m`. Its value is a lock_guard. */
inline auto lock(sley_mutex &m) { return detail::guarded<lock_guard>(m, sley_mutex_lock); }

/** Describes locking `l` for reading. Its value is a read_guard. */
inline auto read_lock(sley_rwlock &l) { return detail::guarded<read_guard>(l, sley_rwlock_read); }

/** Describes locking `l` for writing. Its value is a write_guard. */
inline auto write_lock(sley_rwlock &l)
{
    return detail::guarded<write_guard>(l, sley_rwlock_write);
}

/** Describes taking one unit of `s`. Its value is a permit. */
inline auto acquire(sley_semaphore &s)
{
    return detail::guarded<permit, sley_semaphore>(
        s, [](sley_semaphore *from) { return sley_semaphore_acquire(from, 1); });
}

} // namespace sley

#endif
