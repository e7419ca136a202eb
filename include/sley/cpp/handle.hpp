/* Handles, which own sley's objects, and parameters that borrow them. */
#ifndef SLEY_CPP_HANDLE_HPP
#define SLEY_CPP_HANDLE_HPP

#include <sley/sley.h>

#include <cstddef>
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

/** A parameter that borrows a `T`, from a pointer or from a handle. */
template <class T> class borrowed
{
  public:
    /** From a pointer. */
    borrowed(T *object) noexcept : object_(object) {}
    /** From a handle, which must outlive the use. */
    template <auto close> borrowed(const handle<T, close> &owner) noexcept : object_(owner.get()) {}
    /** The pointer. */
    operator T *() const noexcept { return object_; }

  private:
    T *object_;
};

/** A parameter that borrows an executor, also that of a pool or a strand. */
class executor_ref : public borrowed<sley_executor>
{
  public:
    using borrowed::borrowed;
    /** That of a pool. */
    executor_ref(const pool &p) noexcept : borrowed(p ? sley_pool_executor(p.get()) : nullptr) {}
    /** That of a strand. */
    executor_ref(const strand &s) noexcept : borrowed(s ? sley_strand_executor(s.get()) : nullptr)
    {
    }
};

} // namespace sley

#endif
