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
    struct nested {
        frame *caller, *root;
    };

    union {
        sley_coroutine op; /* In a root. */
        nested in;         /* In any other frame. */
    };
    frame *innermost = this; /* NULL unless this is a root. */
#ifndef __cpp_exceptions
    /* With no exception to throw, an await that fails ends the coroutine where it is suspended.
     * This takes the outcome of the await that is under way, and tells whether it has done that. */
    bool (*fails)(void *pending) = nullptr;
    void *pending = nullptr;
    bool failed = false;
#endif

    frame &root() noexcept { return innermost ? *this : *in.root; }

    /* With gcc, clang and MSVC, a promise's place in its frame depends only on its alignment. */
    std::coroutine_handle<> handle() noexcept
    {
        return std::coroutine_handle<frame>::from_promise(*this);
    }

    static void destroy(frame &root) noexcept { root.handle().destroy(); }

    /* The class of a root's op. `end` is to destroy the root. */
    template <void (*end)(frame &root) noexcept = destroy>
    static const sley_coroutine_class *op_class() noexcept
    {
        static constexpr sley_coroutine_class cls = {resume_op, destroy_op<end>, backtrace};
        return &cls;
    }

    /* On a root: makes `callee` the innermost frame, and so the next to be resumed. */
    void call(frame &callee) noexcept
    {
        callee.in = {innermost, this};
        callee.innermost = nullptr;
        innermost = &callee;
    }

    /* On a root: runs the chain until it waits or has ended, and tells whether it has ended. */
    bool run() noexcept
    {
        for (;;) {
            frame *inner = innermost;
            if (!inner->step()) {
                if (innermost == inner)
                    return false;
            } else if (inner == this) {
                return true;
            } else {
                innermost = inner->in.caller;
                inner->handle().destroy();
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
        handle().resume();
        return handle().done() || failed;
#else
        handle().resume();
        return handle().done();
#endif
    }

    static frame &of(sley_coroutine *co) noexcept { return *reinterpret_cast<frame *>(co); }
    static bool resume_op(sley_coroutine *co) noexcept { return of(co).run(); }
    template <auto end> static void destroy_op(sley_coroutine *co) noexcept { end(of(co)); }

    /* With gcc, clang and MSVC, a frame begins with the function that resumes it. */
    static size_t backtrace(const sley_coroutine *co, uintptr_t functions[], size_t most) noexcept
    {
        size_t n = 0;
        frame &root = of(const_cast<sley_coroutine *>(co));
        for (frame *f = root.innermost; f && n < most; f = f == &root ? nullptr : f->in.caller)
            std::memcpy(&functions[n++], f->handle().address(), sizeof functions[0]);
        return n;
    }
};

} // namespace sley::detail

#endif
