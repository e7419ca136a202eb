/* Sleeps, time limits and timers, in the types of std::chrono. */
#ifndef SLEY_CPP_TIME_HPP
#define SLEY_CPP_TIME_HPP

#include <sley/cpp/wrapper.hpp>

/* libstdc++ keeps durations, clocks and their literals here. The rest of its <chrono> brings in
 * streams and formatting, which take longer to compile than all of sley's headers. */
#if __has_include(<bits/chrono.h>) && defined(__GLIBCXX__)
#include <bits/chrono.h>
#else
#include <chrono>
#endif

namespace sley
{

/** The clock of sley_now(). Unlike std::chrono::steady_clock, it follows a simulation. */
struct loop_clock {
    using duration = std::chrono::nanoseconds;              /* It counts nanoseconds. */
    using rep = duration::rep;                              /* As a clock must have. */
    using period = duration::period;                        /* As a clock must have. */
    using time_point = std::chrono::time_point<loop_clock>; /* A point on it. */
    static constexpr bool is_steady = true;                 /* It never goes back. */
    /** The time now. */
    static time_point now() noexcept { return time_point(duration(sley_now())); }
};

/** A parameter that takes any std::chrono::duration. It is rounded up to nanoseconds, and one that
 * is too long for those becomes SLEY_FOREVER. */
struct any_duration {
    /** From any duration. */
    template <class Rep, class Period>
    constexpr any_duration(std::chrono::duration<Rep, Period> length) noexcept
    {
        constexpr double most = 9.2e18;
        double roughly = std::chrono::duration<double, std::nano>(length).count();
        if (!(roughly < most))
            ns = SLEY_FOREVER;
        else if (roughly < -most)
            ns = -SLEY_FOREVER;
        else
            ns = std::chrono::ceil<std::chrono::nanoseconds>(length).count();
    }

    /** Its length. */
    sley_ns ns = 0;
};

namespace detail
{

/* The time of sley_now() that is as far off as `when` is on its own clock. */
template <class Clock, class Length> sley_ns steady_ns(std::chrono::time_point<Clock, Length> when)
{
    sley_ns ns = any_duration(when.time_since_epoch()).ns;
    if constexpr (!std::is_same_v<Clock, loop_clock>) {
        sley_ns theirs = any_duration(Clock::now().time_since_epoch()).ns;
        sley_ns ahead = sley_now() - theirs;
        if (ns == SLEY_FOREVER || (ahead > 0 && ns > SLEY_FOREVER - ahead))
            return SLEY_FOREVER;
        return ahead < 0 && ns < -SLEY_FOREVER - ahead ? -SLEY_FOREVER : ns + ahead;
    }
    return ns;
}

/* It has a type of its own, since a coroutine awaits it with no op. */
struct [[nodiscard]] yield_op : typed_op<yield_op, void> {
    static constexpr bool is_code_alone = true;

    static sley_op *make() noexcept { return sley_yield(); }
    static sley_op *release() noexcept { return make(); }
    static result<void> take(ssize_t code) noexcept { return from_code<void>(code); }
};

} // namespace detail

/** sley_yield(). */
inline detail::yield_op yield() noexcept { return {}; }

/** sley_sleep(). */
template <class Rep, class Period>
detail::checked_op<void> sleep(const std::chrono::duration<Rep, Period> &length) noexcept
{
    return checked<void>(sley_sleep(any_duration(length).ns));
}

/** sley_sleep_until(), or sley_sleep_until_wall() for a time of std::chrono::system_clock. */
template <class Clock, class Length>
detail::checked_op<void> sleep_until(std::chrono::time_point<Clock, Length> when)
{
    if constexpr (std::is_same_v<Clock, std::chrono::system_clock>)
        return checked<void>(sley_sleep_until_wall(any_duration(when.time_since_epoch()).ns));
    else
        return checked<void>(sley_sleep_until(detail::steady_ns(when)));
}

/** As sleep_until(). */
template <class Clock, class Length> auto sleep(std::chrono::time_point<Clock, Length> when)
{
    return sley::sleep_until(when);
}

/** sley_timeout(): it has the value of `x`, or fails with -ETIMEDOUT. */
template <class X> auto timeout(any_duration after, X &&x)
{
    return detail::wrap(std::forward<X>(x),
                        [after](sley_op *child) { return sley_timeout(after.ns, child); });
}

/** sley_deadline(): as timeout(), for a point in time. */
template <class Clock, class Length, class X>
auto timeout(std::chrono::time_point<Clock, Length> when, X &&x)
{
    return detail::wrap(std::forward<X>(x), [ns = detail::steady_ns(when)](sley_op *child) {
        return sley_deadline(ns, child);
    });
}

/** sley_shield(): it holds a cancel back from `x` for `grace`, so that clean-up can wait. */
template <class X> auto shield(any_duration grace, X &&x)
{
    return detail::wrap(std::forward<X>(x),
                        [grace](sley_op *child) { return sley_shield(grace.ns, child); });
}

/** A sley_timer, whose rules it has. Its end cancels the waits that are pending. */
class timer
{
  public:
    /** One that expired long ago. */
    timer() = default;
    /** One that expires `after` from now. */
    explicit timer(any_duration after) noexcept { expires_after(after); }
    timer(const timer &) = delete;
    timer &operator=(const timer &) = delete;
    ~timer() { cancel(); }

    /** sley_timer_expires_after(). */
    size_t expires_after(any_duration after) noexcept
    {
        return sley_timer_expires_after(&timer_, after.ns);
    }

    /** sley_timer_expires_at(), or sley_timer_expires_at_wall() for std::chrono::system_clock. */
    template <class Clock, class Length>
    size_t expires_at(std::chrono::time_point<Clock, Length> when)
    {
        if constexpr (std::is_same_v<Clock, std::chrono::system_clock>)
            return sley_timer_expires_at_wall(&timer_, any_duration(when.time_since_epoch()).ns);
        else
            return sley_timer_expires_at(&timer_, detail::steady_ns(when));
    }

    /** sley_timer_cancel(). */
    size_t cancel() noexcept { return sley_timer_cancel(&timer_); }
    /** sley_timer_wait(). */
    detail::checked_op<void> wait() noexcept { return checked<void>(sley_timer_wait(&timer_)); }

    /** sley_timer_tick(): its value is how many periods the expiry has moved on. */
    detail::checked_op<size_t> tick(any_duration period) noexcept
    {
        return checked(sley_timer_tick(&timer_, period.ns));
    }

    /** For the calls of C. */
    sley_timer *get() noexcept { return &timer_; }

  private:
    sley_timer timer_ = {};
};

} // namespace sley

#endif
