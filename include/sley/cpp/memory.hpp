/* Small objects from sley's own allocator. */
#ifndef SLEY_CPP_MEMORY_HPP
#define SLEY_CPP_MEMORY_HPP

#include <sley/coroutine.h>

#include <cstddef>
#include <new>
#include <type_traits>
#include <utility>

namespace sley::detail
{

/* With this base class, `new` uses the thread's cache of ops and gives NULL for want of memory. */
struct small_object {
    static void *operator new(size_t size) noexcept { return sley_frame_alloc(size); }
    static void operator delete(void *object, size_t size) noexcept
    {
        sley_frame_free(object, size);
    }
};

struct aligned_object {
    static void *operator new(size_t size, std::align_val_t alignment) noexcept
    {
        return ::operator new(size, alignment, std::nothrow);
    }
    static void operator delete(void *object, std::align_val_t alignment) noexcept
    {
        ::operator delete(object, alignment);
    }
};

/* The base class for an object that holds a `T`. */
template <class T>
using allocated = std::conditional_t<(alignof(T) > __STDCPP_DEFAULT_NEW_ALIGNMENT__),
                                     aligned_object, small_object>;

/* A `T` on the heap. */
template <class T> struct boxed : allocated<T> {
    explicit boxed(T &&from) : value(std::move(from)) {}
    T value;
};

} // namespace sley::detail

#endif
