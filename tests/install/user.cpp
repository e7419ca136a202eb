/* A user's C++ program: two tasks wait inside catch blocks, and each rethrows its own exception. */
#include <sley/sley.hpp>

#include <cstdio>
#include <string>

static sley_op *append(std::string &text, const char *part)
{
    return sley::task([&text, part] {
#ifdef __cpp_exceptions
        try {
            try {
                throw part;
            } catch (...) {
                sley_await(sley_yield());
                throw;
            }
        } catch (const char *caught) {
            text += caught;
        }
#else
        text += part;
#endif
    });
}

int main()
{
    std::string text;
    ssize_t result = sley_await(sley_all_ok(append(text, "hel"), append(text, "lo")));
    std::puts(result < 0 ? sley_strerror(result) : text.c_str());
    return result < 0;
}
