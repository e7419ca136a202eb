/* Streams, listeners and UDP as typed ops, with handles and views for their arguments.
 *
 * Each op is the C call of the same name, and has its contract, except that a negative result is a
 * failure. */
#ifndef SLEY_CPP_IO_HPP
#define SLEY_CPP_IO_HPP

#include <sley/cpp/typed_op.hpp>

#include <string>
#include <string_view>

namespace sley
{

/** A parameter that borrows bytes to read: text, or anything with `data()` and `size()`, such as a
 * std::span. An array of `char` is text, which ends before its first zero if it has one. */
struct bytes {
    /** From a pointer and a size. */
    bytes(const void *first, size_t count) noexcept : data(first), size(count) {}

    /** From text, an array or a container. */
    template <class From> bytes(const From &from) noexcept
    {
        if constexpr (std::is_array_v<From> && std::is_same_v<std::remove_extent_t<From>, char>) {
            data = from;
            size = std::string_view(from, sizeof from).find('\0');
            size = size < sizeof from ? size : sizeof from;
        } else if constexpr (std::is_convertible_v<const From &, std::string_view>) {
            std::string_view text = from;
            data = text.data();
            size = text.size();
        } else {
            static_assert(std::is_trivially_copyable_v<detail::plain<decltype(*std::data(from))>>);
            data = std::data(from);
            size = std::size(from) * sizeof *std::data(from);
        }
    }

    const void *data; /* The first. */
    size_t size;      /* How many there are. */
};

/** A parameter that borrows bytes to fill: an array, a container or a std::span. */
struct buffer {
    /** From a pointer and a size. */
    buffer(void *first, size_t count) noexcept : data(first), size(count) {}

    /** From an array, a container or a view. */
    template <class From,
              class Element = std::remove_pointer_t<decltype(std::data(std::declval<From &>()))>>
    /* NOLINTNEXTLINE(bugprone-forwarding-reference-overload): a buffer has no data(). */
    buffer(From &&from) noexcept : data(std::data(from)), size(std::size(from) * sizeof(Element))
    {
        static_assert(std::is_trivially_copyable_v<Element>);
        static_assert(std::is_lvalue_reference_v<From> || std::is_trivially_destructible_v<From>,
                      "a container that is a temporary would be gone before it is filled");
    }

    void *data;  /* The first. */
    size_t size; /* How many there are. */
};

namespace detail
{

/* The op that `make(bytes)` gives. It keeps an rvalue, which could be gone before the op runs. */
template <class Data, class Make> auto with_bytes(Data &&data, Make make)
{
    if constexpr (std::is_lvalue_reference_v<Data> || std::is_convertible_v<Data, const char *> ||
                  std::is_same_v<Data, std::string_view> || std::is_same_v<Data, bytes>) {
        return checked(make(bytes(data)));
    } else {
        return state_op(
            plain<Data>(std::forward<Data>(data)),
            [make](const plain<Data> &kept) { return make(bytes(kept)); },
            [](const plain<Data> &, ssize_t count) { return static_cast<size_t>(count); });
    }
}

/* The op that `make(out)` gives, whose value is the object that it stores in `*out`. */
template <class Handle, class Make> auto opening(Make make)
{
    return state_op(
        Handle(), [how = std::move(make)](Handle &made) { return how(made.out()); },
        [](Handle &made, ssize_t) { return std::move(made); });
}

/* A call of C would stop at a zero byte, so text that has one becomes text that such calls refuse:
 * no address, name or header has a line break. */
inline std::string_view without_zero(std::string_view text) noexcept
{
    return text.find('\0') == text.npos ? text : "(text with a zero byte)\n";
}

inline std::string c_string(std::string_view text) { return std::string(without_zero(text)); }

inline iovec part_of(bytes b) noexcept { return {const_cast<void *>(b.data), b.size}; }

} // namespace detail

/** Its value is the count, or 0 at the end of the stream. */
inline auto read(borrowed<sley_stream> s, buffer into) noexcept
{
    return checked(sley_read(s, into.data, into.size));
}

/** Its value is the size of `into`, or 0 at the end of the stream. */
inline auto read_exact(borrowed<sley_stream> s, buffer into) noexcept
{
    return checked(sley_read_exact(s, into.data, into.size));
}

/** Its value is the count, with the delimiter, or 0 at the end of the stream. */
inline auto read_until(borrowed<sley_stream> s, buffer into, bytes delimiter) noexcept
{
    return checked(sley_read_until(s, into.data, into.size, delimiter.data, delimiter.size));
}

/** Its value is a std::optional of a std::string_view: the line in `into`, without its ending, or
 * nothing at the end of the stream. */
inline auto read_line(borrowed<sley_stream> s, buffer into) noexcept
{
    return detail::state_op(
        static_cast<char *>(into.data),
        [s, size = into.size](char *line) { return sley_read_line(s, line, size); },
        [](const char *line, ssize_t count) {
            return count > 0 ? std::optional<std::string_view>(line) : std::nullopt;
        });
}

/** Its value is a std::string_view of all that is buffered, or an empty one at the end. */
inline auto peek(borrowed<sley_stream> s, size_t min = 1) noexcept
{
    return detail::state_op(
        static_cast<const void *>(nullptr),
        [s, min](const void *&data) { return sley_peek(s, &data, min); },
        [](const void *data, ssize_t count) {
            return std::string_view(static_cast<const char *>(data), static_cast<size_t>(count));
        });
}

/** sley_consume(). */
inline void consume(borrowed<sley_stream> s, size_t n) noexcept { sley_consume(s, n); }

/** Writes what sley::bytes can be made from. It borrows an lvalue, and keeps an rvalue. */
template <class Data = bytes> auto write(borrowed<sley_stream> s, Data &&data)
{
    return detail::with_bytes(std::forward<Data>(data),
                              [s](bytes b) { return sley_write(s, b.data, b.size); });
}

/** sley_writev() of what sley::bytes can be made from. It borrows each part. */
template <class... Parts> auto write_parts(borrowed<sley_stream> s, const Parts &...parts) noexcept
{
    iovec all[] = {detail::part_of(parts)...};
    return checked(sley_writev(s, all, sizeof...(parts)));
}

/** sley_flush(). */
inline auto flush(borrowed<sley_stream> s) noexcept { return checked<void>(sley_flush(s)); }

/** sley_stream_shutdown(). */
inline auto shutdown(borrowed<sley_stream> s) noexcept
{
    return checked<void>(sley_stream_shutdown(s));
}

/** sley_peer_gone(). */
inline auto peer_gone(borrowed<sley_stream> s) noexcept { return checked<void>(sley_peer_gone(s)); }

/** sley_copy(). Its value is the count. */
inline auto copy(borrowed<sley_stream> from, borrowed<sley_stream> to) noexcept
{
    return checked(sley_copy(from, to));
}

/** sley_listen(). It throws a sley::error if that fails. */
inline listener listen(std::string_view address, const sley_socket_options *options = nullptr)
{
    listener made;
    detail::insist(sley_listen(made.out(), detail::c_string(address).c_str(), options));
    return made;
}

/** Its value is a sley::stream. */
inline auto accept(borrowed<sley_listener> l) noexcept
{
    return detail::opening<stream>([l](sley_stream **out) { return sley_accept(l, out); });
}

/** Its value is a sley::stream. It keeps a copy of `address` and of `options`. */
inline auto connect(std::string_view address, const sley_socket_options &options = {})
{
    return detail::opening<stream>([to = detail::c_string(address), options](sley_stream **out) {
        return sley_connect(out, to.c_str(), &options);
    });
}

/** sley_udp_open(). It throws a sley::error if that fails. */
inline udp open_udp(std::string_view local, const sley_socket_options *options = nullptr)
{
    udp made;
    detail::insist(sley_udp_open(made.out(), detail::c_string(local).c_str(), options));
    return made;
}

/** sley_udp_send() on a connected socket. It borrows an lvalue, and keeps an rvalue. */
template <class Data = bytes> auto send(borrowed<sley_udp> u, Data &&data)
{
    return detail::with_bytes(std::forward<Data>(data),
                              [u](bytes b) { return sley_udp_send(u, b.data, b.size, nullptr); });
}

/** The same to the address `to`. */
template <class Data = bytes> auto send(borrowed<sley_udp> u, Data &&data, const sley_addr &to)
{
    return detail::with_bytes(std::forward<Data>(data),
                              [u, to](bytes b) { return sley_udp_send(u, b.data, b.size, &to); });
}

/** sley_udp_sendv() of what sley::bytes can be made from. It borrows each part. */
template <class... Parts>
auto send_parts(borrowed<sley_udp> u, const sley_addr *to, const Parts &...parts) noexcept
{
    iovec all[] = {detail::part_of(parts)...};
    return checked(sley_udp_sendv(u, all, sizeof...(parts), to));
}

/** sley_udp_recv(). Its value is the datagram's size. */
inline auto recv(borrowed<sley_udp> u, buffer into, sley_addr *from = nullptr) noexcept
{
    return checked(sley_udp_recv(u, into.data, into.size, from));
}

/** Bytes from malloc(), which it owns. */
class message
{
  public:
    /** Takes `size` bytes at `owned` over. */
    message(void *owned, size_t size) noexcept : bytes_(owned), size_(size) {}
    /** The first byte. */
    const char *data() const noexcept { return static_cast<const char *>(bytes_.get()); }
    /** How many there are. */
    size_t size() const noexcept { return bytes_ ? size_ : 0; }
    /** All of them. */
    operator std::string_view() const noexcept { return {data(), size()}; }

  private:
    static void release(void *owned) noexcept { std::free(owned); }

    handle<void, release> bytes_;
    size_t size_;
};

/** sley_recv_by_seq_alloc(). Its value is a sley::message. */
inline auto recv_by_seq(borrowed<sley_demux> d, uint64_t seq) noexcept
{
    return detail::state_op(
        static_cast<void *>(nullptr),
        [d, seq](void *&data) { return sley_recv_by_seq_alloc(d, seq, &data); },
        [](void *data, ssize_t size) { return message(data, static_cast<size_t>(size)); });
}

/** sley_addr_parse(). It throws a sley::error if that fails. */
inline sley_addr parse_addr(std::string_view text)
{
    sley_addr parsed;
    detail::insist(sley_addr_parse(&parsed, detail::c_string(text).c_str()));
    return parsed;
}

/** sley_addr_format(). */
inline std::string to_string(const sley_addr &addr)
{
    char text[SLEY_ADDR_TEXT];
    return sley_addr_format(&addr, text);
}

/** The address that `l` is bound to. It throws a sley::error if there is none. */
inline sley_addr local_addr(borrowed<sley_listener> l)
{
    sley_addr bound;
    detail::insist(sley_listener_addr(l, &bound));
    return bound;
}

/** The same for a UDP socket. */
inline sley_addr local_addr(borrowed<sley_udp> u)
{
    sley_addr bound;
    detail::insist(sley_udp_addr(u, &bound));
    return bound;
}

} // namespace sley

#endif
