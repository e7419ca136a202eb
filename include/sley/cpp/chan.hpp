/* Typed channels. */
#ifndef SLEY_CPP_CHAN_HPP
#define SLEY_CPP_CHAN_HPP

#include <sley/cpp/typed_op.hpp>

#include <cstring>

namespace sley
{
namespace detail
{

/* What a channel of C carries for a `T`. That channel copies bytes, so any value that needs more
 * than that travels as a pointer to it. */
template <class T, bool = std::is_trivial_v<T>> struct parcel {
    bool pack(T &from) noexcept
    {
        value = from;
        return true;
    }
    T unpack() noexcept { return value; }
    void give_back(T &) noexcept {}
    static constexpr sley_channel_destructor_fn *destructor = nullptr;

    T value;
};

template <class T> struct parcel<T, false> {
    bool pack(T &from) { return (box = new boxed<T>(std::move(from))) != nullptr; }

    T unpack()
    {
        handle<boxed<T>, free_box> owned(box);
        return std::move(owned->value);
    }

    void give_back(T &to)
    {
        if constexpr (std::is_move_assignable_v<T>)
            to = unpack();
        else
            free_box(box);
    }

    static void free_box(boxed<T> *owned) noexcept { delete owned; }
    static void destructor(void *item, void *) noexcept
    {
        parcel left;
        std::memcpy(&left, item, sizeof left);
        free_box(left.box);
    }

    boxed<T> *box;
};

/* `Held` is `T`, or a reference to one that gets its value back if that is not sent. */
template <class T, class Held> class [[nodiscard]] send_op : public typed_op<send_op<T, Held>, void>
{
  public:
    send_op(sley_channel *to, Held &&value) : to_(to), value_(std::forward<Held>(value)) {}

    sley_op *make() noexcept
    {
        packed_ = parcel_.pack(value_);
        return packed_ ? sley_channel_send(to_, &parcel_) : nullptr;
    }

    result<void> take(ssize_t code)
    {
        if (code < 0 && packed_)
            parcel_.give_back(value_);
        return from_code<void>(code);
    }

  private:
    sley_channel *to_;
    Held value_;
    parcel<T> parcel_ = {};
    bool packed_ = false;
};

template <class T> class [[nodiscard]] recv_op : public typed_op<recv_op<T>, T>
{
  public:
    explicit recv_op(sley_channel *from) noexcept : from_(from) {}
    sley_op *make() noexcept { return sley_channel_recv(from_, &parcel_); }

    result<T> take(ssize_t code)
    {
        if (code < 0)
            return failure(code);
        return parcel_.unpack();
    }

  private:
    sley_channel *from_;
    parcel<T> parcel_ = {};
};

} // namespace detail

/** A bounded queue of `T`, which has the rules of a sley_channel. It can be moved but not copied,
 * and at its end it is closed and the values left in it are destroyed.
 *
 * Thread:  any. */
template <class T> class chan
{
  public:
    /** Makes one that holds up to `capacity` values, which is 1 or more, or throws a sley::error.
     */
    explicit chan(size_t capacity) : chan(create(capacity).value()) {}

    /** The same with no exception. */
    static result<chan> create(size_t capacity) noexcept
    {
        channel made;
        if (int code = sley_channel_create(made.out(), sizeof(detail::parcel<T>), capacity))
            return failure(code);
        sley_channel_set_destructor(made.get(), detail::parcel<T>::destructor, nullptr);
        return chan(std::move(made));
    }

    /** Describes sending `value`, once there is room. It fails with -EPIPE if the channel is
     * closed. If it fails or is cancelled, it sends nothing and destroys the value. */
    detail::send_op<T, T> send(T value) const { return {get(), std::move(value)}; }

    /** As send(), but it borrows `value`, and moves from it only if it succeeds. */
    detail::send_op<T, T &> send_from(T &value) const noexcept
    {
        static_assert(std::is_move_assignable_v<T>, "a value that is not sent is assigned back");
        return {get(), value};
    }

    /** Describes receiving the oldest value, once there is one. It fails with -EPIPE if the channel
     * is closed and empty. If it is cancelled or loses a race, it takes nothing. */
    detail::recv_op<T> recv() const noexcept { return detail::recv_op<T>(get()); }

    /** Sends without waiting, and moves from `value` only if it succeeds.
     *
     * Returns: 0; -EAGAIN if the channel is full; -EPIPE; -ENOMEM. */
    [[nodiscard]] int try_send(T &&value) const
    {
        detail::parcel<T> item;
        if (!item.pack(value))
            return -ENOMEM;
        int code = sley_channel_try_send(get(), &item);
        if (code < 0)
            item.give_back(value);
        return code;
    }

    /** The same with a copy. */
    [[nodiscard]] int try_send(const T &value) const { return try_send(T(value)); }

    /** Receives without waiting. It fails with -EAGAIN where recv() would wait. */
    result<T> try_recv() const
    {
        detail::parcel<T> item;
        if (int code = sley_channel_try_recv(get(), &item))
            return failure(code);
        return item.unpack();
    }

    /** Fails all waiting and later sends. What was sent can still be received. */
    void close() const noexcept { sley_channel_close(get()); }

  private:
    explicit chan(channel made) noexcept : channel_(std::move(made)) {}
    sley_channel *get() const noexcept { return channel_.get(); }

    channel channel_;
};

} // namespace sley

#endif
