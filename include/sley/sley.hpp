/* sley for C++17 and later: typed ops, lambdas and handles, and from C++20 on, coroutines. */
#ifndef SLEY_SLEY_HPP
#define SLEY_SLEY_HPP

#include <sley/cpp/call.hpp>
#include <sley/cpp/chan.hpp>
#include <sley/cpp/executor.hpp>
#include <sley/cpp/group.hpp>
#include <sley/cpp/guard.hpp>
#include <sley/cpp/handle.hpp>
#include <sley/cpp/io.hpp>
#include <sley/cpp/lambda.hpp>
#include <sley/cpp/result.hpp>
#include <sley/cpp/spawn.hpp>
#include <sley/cpp/time.hpp>
#include <sley/cpp/typed_op.hpp>
#include <sley/cpp/wrapper.hpp>

#ifdef __cpp_impl_coroutine
#include <sley/cpp/coro.hpp>
#endif

#endif
