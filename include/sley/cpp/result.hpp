/* How a typed op fails: sley::error is thrown, and sley::result holds the same as a value. */
#ifndef SLEY_CPP_RESULT_HPP
#define SLEY_CPP_RESULT_HPP

#include <sley/library.h>

#include <atomic>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <new>
#include <optional>
#include <system_error>
#include <type_traits>
#include <utility>
#include <variant>

/* For the few steps of each spawn and await. gcc finds a coroutine too large to inline them into.
 */
#if defined(__GNUC__) && defined(__OPTIMIZE__)
#define SLEY__EAGER __attribute__((always_inline))
#else
#define SLEY__EAGER
#endif

namespace sley
{

/** What is thrown when an op fails with a negative errno. `code()` has the positive one. */
class error : public std::system_error
{
  public:
    /** For a negative errno. */
    explicit error(ssize_t result)
        : std::system_error(static_cast<int>(-result), std::generic_category())
    {
    }
    /** The negative errno. */
    int result() const noexcept { return -code().value(); }
    /** As sley_strerror() puts it. */
    const char *what() const noexcept override { return sley_strerror(result()); }
};

/** The error for -ECANCELED. */
class cancelled : public error
{
  public:
    cancelled() : error(-ECANCELED) {}
};

/** Why an op has no value. */
struct failure {
    /** For a negative errno, and the exception that it stands for, if there is one. */
    explicit failure(ssize_t result, std::exception_ptr thrown = nullptr) noexcept
        : code(result < -INT_MAX ? -INT_MAX : static_cast<int>(result)),
          exception(std::move(thrown))
    {
    }

    /** Throws the exception, or else a sley::error. Without exceptions it logs and aborts. */
    [[noreturn]] void raise() const
    {
#ifdef __cpp_exceptions
        if (exception)
            std::rethrow_exception(exception);
        if (code == -ECANCELED)
            throw cancelled();
        throw error(code);
#else
        sley_log("an op failed (%s), and exceptions are off: use sley::attempt to get its error",
                 sley_strerror(code));
        std::abort();
#endif
    }

    /** A negative errno. */
    int code;
    /** Numbers exceptions as sley catches them, so that a combinator can tell which came first. */
    uint32_t order = 0;
    /** NULL if nothing was thrown. */
    std::exception_ptr exception;
};

/** `T`, or std::monostate for void: the type of an op's value in a tuple or a variant. */
template <class T> using stored = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

/** The value of an op, or why it has none. */
template <class T> class [[nodiscard]] result
{
    static_assert(!std::is_reference_v<T>, "an op gives a value: use a pointer for a reference");

  public:
    /** That of an op that has not run, which counts as cancelled. */
    result() noexcept : failure_(-ECANCELED) {}
    /** A failure. */
    result(failure why) noexcept : failure_(std::move(why)) {}
    /** A success. */
    result(stored<T> value) : failure_(0), value_(std::in_place, std::move(value)) {}

    /** Tells whether it has a value. */
    bool ok() const noexcept { return value_.has_value(); }
    /** As ok(). */
    explicit operator bool() const noexcept { return ok(); }
    /** 0, or a negative errno. */
    int error() const noexcept { return failure_.code; }
    /** The errno with the exception, if it has no value. */
    const failure &why() const noexcept { return failure_; }

    /** The value, which it must have. */
    stored<T> &operator*() &noexcept { return *value_; }
    /** The same. */
    const stored<T> &operator*() const &noexcept { return *value_; }
    /** The same. */
    stored<T> &&operator*() &&noexcept { return std::move(*value_); }
    /** The same. */
    stored<T> *operator->() noexcept { return &*value_; }
    /** The same. */
    const stored<T> *operator->() const noexcept { return &*value_; }

    /** The value, or else failure::raise(). */
    T value() &&
    {
        if (!ok())
            failure_.raise();
        if constexpr (!std::is_void_v<T>)
            return std::move(*value_);
    }

    /** The same, left in place. */
    const stored<T> &value() const &
    {
        if (!ok())
            failure_.raise();
        return *value_;
    }

    /** Makes it a success, with a value that is made from `args`. */
    template <class... Args> void emplace(Args &&...args)
    {
        value_.emplace(std::forward<Args>(args)...);
        failure_.code = 0;
        failure_.exception = nullptr;
    }

    /** Takes the outcome of `other`, which keeps only its errno. `T` need not be assignable. */
    void take_over(result &other)
    {
        value_.reset();
        if (other.value_)
            value_.emplace(std::move(*other.value_));
        other.value_.reset();
        failure_ = std::move(other.failure_);
    }

    /** As emplace(), for one that holds neither a value nor an exception. */
    template <class... Args> void fill(Args &&...args)
    {
        value_.emplace(std::forward<Args>(args)...);
        failure_.code = 0;
    }

    /** Destroys the value, if it has one. */
    void drop_value() noexcept { value_.reset(); }

    /** Makes it a failure. */
    void set_failure(failure why) noexcept
    {
        value_.reset();
        failure_ = std::move(why);
    }

  private:
    failure failure_;
    std::optional<stored<T>> value_;
};

namespace detail
{

#ifdef __cpp_exceptions
/* Call it in a catch block. */
inline failure current_failure() noexcept
{
    int code = ENOTRECOVERABLE;
    try {
        throw;
    } catch (const std::bad_alloc &) {
        code = ENOMEM;
    } catch (const std::system_error &e) {
        std::error_condition cause = e.code().default_error_condition();
        if (cause.category() == std::generic_category() && cause.value() > 0)
            code = cause.value();
    } catch (...) {
    }
    static std::atomic<uint32_t> caught{0};
    failure why(-code, std::current_exception());
    why.order = caught.fetch_add(1, std::memory_order_relaxed);
    return why;
}
#endif

/* For a failure that C code gets as its errno alone. A cancel or a sley::error loses nothing by
 * that, so only other exceptions are logged. */
inline ssize_t report(const failure &why) noexcept
{
#ifdef __cpp_exceptions
    try {
        if (why.exception && why.code != -ECANCELED)
            std::rethrow_exception(why.exception);
    } catch (const error &) {
    } catch (const std::exception &e) {
        sley_log("an exception left a task or callback: %s", e.what());
    } catch (...) {
        sley_log("an exception left a task or callback: it is no std::exception");
    }
#endif
    return why.code;
}

/* Stores what `fn()` returns or throws. */
template <class T, class F> void capture(result<T> &out, F &&fn) noexcept
{
#ifdef __cpp_exceptions
    try {
#endif
        if constexpr (std::is_void_v<T>) {
            fn();
            out.emplace();
        } else {
            out.emplace(fn());
        }
#ifdef __cpp_exceptions
    } catch (...) {
        out.set_failure(current_failure());
    }
#endif
}

/* Whether C code gets a `T` as a result: a count, or a negative errno. */
template <class T>
inline constexpr bool is_code = std::is_convertible_v<T, ssize_t> && !std::is_floating_point_v<T>;

template <class T> constexpr void refuse_bool()
{
    static_assert(!std::is_same_v<T, bool>,
                  "a bool is no result code, since false would be success: return 0 or a negative "
                  "errno, or get the bool as a value from sley::call, sley::spawn or sley::await");
}

/* What C code gets in place of an op's value. */
template <class T> ssize_t code_of(const result<T> &outcome) noexcept
{
    if constexpr (is_code<T>)
        return outcome ? static_cast<ssize_t>(*outcome) : report(outcome.why());
    else
        return outcome ? 0 : report(outcome.why());
}

[[noreturn]] inline void raise(ssize_t code) { failure(code).raise(); }

/* For a call of the C library that returns 0 or a negative errno. */
inline void insist(ssize_t code)
{
    if (code < 0)
        raise(code);
}

} // namespace detail
} // namespace sley

#endif
