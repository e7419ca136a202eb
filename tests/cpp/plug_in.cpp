/* The C++ plug-in that plug_in_test.c loads. */
#include <sley/sley.h>

/* Gives the number that it catches again, after other tasks have caught theirs. */
extern "C" __attribute__((visibility("default"))) ssize_t catch_across_a_yield(void *number)
{
    try {
        throw *static_cast<int *>(number);
    } catch (int) {
        sley_await(sley_yield());
        try {
            throw;
        } catch (int again) {
            return again;
        }
    }
}
