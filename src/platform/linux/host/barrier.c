/* A memory barrier for the whole process, by membarrier. */
#include "platform/host/barrier.h"

#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* From <linux/membarrier.h>, which a C library need not bring. */
enum { BARRIER_OWN_THREADS = 1 << 3, REGISTER_OWN_THREADS = 1 << 4 };

enum { TWO_KERNEL_TICKS_NS = 20 * 1000 * 1000 };

static atomic_bool available;

/* At load, because it takes milliseconds once the process has threads. A fork inherits it. */
__attribute__((constructor)) static void register_barrier(void)
{
    available = syscall(SYS_membarrier, REGISTER_OWN_THREADS, 0, 0) == 0;
}

bool sley__process_barrier_available(void) { return available; }

/* A program may enter a seccomp sandbox after a caller has come to rely on the barrier. All that is
 * left then is to wait: no CPU holds a store back past a tick of the kernel. */
void sley__process_barrier(void)
{
    if (syscall(SYS_membarrier, BARRIER_OWN_THREADS, 0, 0) == 0)
        return;
    available = false;
    for (struct timespec left = {.tv_nsec = TWO_KERNEL_TICKS_NS}; nanosleep(&left, &left) != 0;) {
    }
}
