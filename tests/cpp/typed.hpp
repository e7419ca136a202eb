/* What the tests of typed ops share. */
#ifndef SLEY_TESTS_CPP_TYPED_HPP
#define SLEY_TESTS_CPP_TYPED_HPP

#include <sley/sley.hpp>

#include <memory>
#include <stdexcept>
#include <string>

#include "support/harness.h" /* Last, since cmocka's macro `fail` breaks the standard streams. */

using namespace std::chrono_literals;

struct trace_name {
    void operator()(const char *name) const { trace("%s", name); }
};

/* A value that cannot be copied, and traces its name at its end. */
using token = std::unique_ptr<const char, trace_name>;

inline token make_token(const char *name) { return token(name); }

/* Awaits `x`, and gives 0 or the errno of its failure. */
template <class X> int error_of(X &&x)
{
    return sley::await(sley::attempt(std::forward<X>(x))).error();
}

#ifdef __cpp_exceptions
/* Awaits `x`, and gives the text of what it throws. */
template <class X> std::string thrown_by(X &&x)
{
    try {
        (void)sley::await(std::forward<X>(x));
    } catch (const std::exception &e) {
        return e.what();
    }
    return "nothing";
}
#endif

#endif
