/* The frames of coroutines, and how a chain of them is run as one op. */
#ifndef SLEY_CPP_FRAME_HPP
#define SLEY_CPP_FRAME_HPP

#include <sley/cpp/memory.hpp>

#include <coroutine>
#include <cstring>

namespace sley::detail
{

/* The part of a promise that does not depend on the value's type.
 *
 * Coroutines that await one another directly form a chain, which is one op: that of the outermost
 * frame, the root. No frame resumes another. Each returns to run(), which resumes the next, so the
 * stack stays flat whether or not the compiler makes tail calls. */
struct frame : small_object {
    sley_coroutine op; /* Only a root's is used. */
    std::coroutine_handle<> handle;
    frame *caller = nullptr; /* NULL in a root. */
    frame *link = this;      /* In a root, the innermost frame. In any other, the root. */
#ifndef __cpp_exceptions
    /* With no exception to throw, an await that fails ends the coroutine where it is suspended.
     * This takes the outcome of the await that is under way, and tells whether it has done that. */
    bool (*fails)(void *pending) = nullptr;
    void *pending = nullptr;
    bool failed = false;
#endif

    frame &root() noexcept { return caller ? *link : *this; }

    static void destroy(frame &root) noexcept { root.handle.destroy(); }

    /* Makes this frame a root, which `end` is to destroy. */
    template <void (*end)(frame &root) noexcept = destroy> sley_op *to_op() noexcept
    {
        static constexpr sley_coroutine_class cls = {resume_op, destroy_op<end>, backtrace};
        return sley_coroutine_op(&op, &cls);
    }

    /* Makes `callee` the next to be resumed. */
    void call(frame &callee) noexcept
    {
        callee.caller = this;
        callee.link = &root();
        callee.link->link = &callee;
    }

    /* On a root: runs the chain until it waits or has ended, and tells whether it has ended. */
    bool run() noexcept
    {
        for (;;) {
            frame *inner = link;
            if (!inner->step()) {
                if (link == inner)
                    return false;
            } else if (inner == this) {
                return true;
            } else {
                link = inner->caller;
                inner->handle.destroy();
            }
        }
    }

  private:
    /* Resumes this frame alone, and tells whether it has ended. */
    bool step() noexcept
    {
#ifndef __cpp_exceptions
        if (fails && fails(pending))
            return true;
        handle.resume();
        return handle.done() || failed;
#else
        handle.resume();
        return handle.done();
#endif
    }

    static frame &of(sley_coroutine *co) noexcept { return *reinterpret_cast<frame *>(co); }
    static bool resume_op(sley_coroutine *co) noexcept { return of(co).run(); }
    template <auto end> static void destroy_op(sley_coroutine *co) noexcept { end(of(co)); }

    /* With gcc, clang and MSVC, a frame begins with the function that resumes it. */
    static size_t backtrace(const sley_coroutine *co, uintptr_t functions[], size_t most) noexcept
    {
        size_t n = 0;
        for (const frame *f = reinterpret_cast<const frame *>(co)->link; f && n < most;
             f = f->caller)
            std::memcpy(&functions[n++], f->handle.address(), sizeof functions[0]);
        return n;
    }
};

} // namespace sley::detail

#endif
