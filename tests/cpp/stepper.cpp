/* Coroutines of C++ for tests that are written in C. */
#include "stepper.h"

#include <sley/sley.hpp>

namespace
{

sley::coro<ssize_t> inner(sley::op op) { co_return co_await op; }

sley::coro<ssize_t> outer(sley::op op, bool cancelled)
{
    if (cancelled)
        sley_scope_cancel(0);
    co_return co_await inner(std::move(op));
}

sley::coro<ssize_t> steps(step_fn *step, void *arg)
{
    ssize_t result = 0;
    while (sley_op *op = step(&result, arg))
        result = co_await op;
    co_return result;
}

} // namespace

sley_op *stepping_coroutine(step_fn *step, void *arg) { return steps(step, arg); }
sley_op *in_coroutine(sley_op *op, bool cancelled) { return outer(sley::op(op), cancelled); }
