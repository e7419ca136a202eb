/* Chooses between io_uring and epoll. */
#include "platform/linux/backend/common.h"

#include "platform/host/checkers.h"

#include <sley/library.h>

static int open_uring(sley__backend **out, bool named)
{
#ifdef SLEY_HAVE_URING
    /* valgrind lets no other thread run while one waits in io_uring, and then heeds no signal. */
    if (sley__under_memcheck()) {
        if (named)
            sley_log("valgrind cannot follow io_uring, so this loop uses epoll");
        return sley__epoll_open(out);
    }
    return sley__uring_open(out);
#else
    (void)out;
    if (named)
        sley_log("this build has no io_uring back end: build with liburing 2.3 or later, or use "
                 "epoll");
    return -ENOTSUP;
#endif
}

static int open_backend(sley__backend **out, const char *name)
{
    if (!name || sley__backend_name_is(name, "")) {
        int status = open_uring(out, false);
        /* A shortage of descriptors passes, and should not decide the back end for good. */
        return status == 0 || status == -EMFILE || status == -ENFILE ? status
                                                                     : sley__epoll_open(out);
    }
    if (sley__backend_name_is(name, "io_uring"))
        return open_uring(out, true);
    if (sley__backend_name_is(name, "epoll"))
        return sley__epoll_open(out);
    if (sley__backend_name_is(name, "sim")) {
        sley_log("I/O on a loop that was opened outside the simulation cannot be simulated: leave "
                 "it out, or use the back end io_uring or epoll");
        return -ENOTSUP;
    }
    sley_log("there is no back end \"%s\": choose io_uring, epoll or sim", name);
    return -EINVAL;
}

const sley__backends sley__linux_backends = {.open = open_backend};
