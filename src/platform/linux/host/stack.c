/* Maps guarded stacks, and catches their overflow. */
#include "platform/host/stack.h"

#include "platform/host/checkers.h"

#include <sley/library.h>

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#else
#define VALGRIND_GET_VBITS(address, bits, size) ((void)(address), (void)(bits), 0)
#define VALGRIND_STACK_REGISTER(first, last) 0U
#define VALGRIND_STACK_DEREGISTER(id) ((void)(id))
#endif

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif
#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

enum { SIGNAL_STACK_SIZE = 256 * 1024, LARGEST_RESERVATION = 64 << 20 };

static atomic_size_t mapped;
static bool memcheck;

/* valgrind's other tools, which measure, do not answer this request. */
bool sley__under_memcheck(void)
{
    char byte = 0, bits;
    return VALGRIND_GET_VBITS(&byte, &bits, 1) == 1;
}

__attribute__((constructor(101))) static void look_for_memcheck(void)
{
    memcheck = sley__under_memcheck();
}

/* Marks a guard in the page tables, which costs no mapping (Linux 6.13). */
static bool mark_guard(char *guard)
{
    enum { UNTRIED, WORKS, IGNORED };
    static atomic_int marks;
    if (marks == IGNORED || madvise(guard, SLEY__STACK_GUARD, MADV_GUARD_INSTALL) < 0)
        return false;
    if (marks == UNTRIED) { /* An emulator may accept the advice and do nothing. */
        bool faults = madvise(guard, SLEY__STACK_GUARD, MADV_POPULATE_READ) < 0 && errno == EFAULT;
        marks = faults ? WORKS : IGNORED;
    }
    return marks == WORKS;
}

static bool protect_guard(char *guard)
{
    static atomic_flag told = ATOMIC_FLAG_INIT;
    if (mprotect(guard, SLEY__STACK_GUARD, PROT_NONE) == 0)
        return true;
    if (!atomic_flag_test_and_set(&told))
        sley_log("no memory mapping is left for a task's stack: raise the sysctl vm.max_map_count");
    return false;
}

/* gdb's gcore drops a whole mapping that has a marked guard, so the first stacks get a guard from
 * mprotect instead. */
static bool guard_stack(char *guard)
{
    enum { PROTECTED = 512 };
    /* memcheck's search for leaks would read a marked guard, so under it none is marked. */
    if ((mapped < PROTECTED || memcheck) && mprotect(guard, SLEY__STACK_GUARD, PROT_NONE) == 0)
        return true;
    return mark_guard(guard) || protect_guard(guard);
}

static bool reserve(sley__reservation *reservation, size_t size)
{
    char *bottom = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (bottom == MAP_FAILED)
        return false;
    madvise(bottom, size, MADV_NOHUGEPAGE);
    *reservation = (sley__reservation){bottom, size};
    return true;
}

void sley__reservation_free(sley__reservation *reservation)
{
    if (reservation->size)
        munmap(reservation->bottom, reservation->size);
    reservation->size = 0;
}

int sley__stack_map(sley__stack *stack, size_t size, sley__reservation *reservation,
                    size_t expected)
{
    size_t page = (size_t)getpagesize();
    size = (size + page - 1) & ~(page - 1);
    size_t span = SLEY__STACK_GUARD + size;
    if (reservation->size < span) {
        size_t more = expected < LARGEST_RESERVATION / span ? expected : LARGEST_RESERVATION / span;
        /* The next reservation may be another thread's. Without an offset its stacks would continue
         * the stride of these, and the CPU's prefetcher would take cache lines from that thread. */
        size_t offset = SLEY__STACK_GUARD;
        sley__reservation_free(reservation);
        if (!(more && reserve(reservation, offset + span + more * span)) &&
            !reserve(reservation, span))
            return -ENOMEM;
    }
    char *guard = reservation->bottom + reservation->size - span;
    if (!guard_stack(guard)) {
        sley__reservation_free(reservation);
        return -ENOMEM;
    }
    reservation->size -= span;
    mapped++;
    char *bottom = guard + SLEY__STACK_GUARD;
    *stack = (sley__stack){bottom, size,
                           memcheck ? VALGRIND_STACK_REGISTER(bottom, bottom + size - 1) : 0};
    return 0;
}

/* How many of the first stacks lie side by side, in either order, and where. */
static size_t find_run(const sley__stack stacks[], size_t count, sley__reservation *run)
{
    for (size_t i = 0; i < count; i++) {
        sley__reservation next = {stacks[i].bottom - SLEY__STACK_GUARD,
                                  SLEY__STACK_GUARD + stacks[i].size};
        if (i == 0 || next.bottom + next.size == run->bottom)
            run->bottom = next.bottom;
        else if (run->bottom + run->size != next.bottom)
            return i;
        run->size += next.size;
    }
    return count;
}

size_t sley__stack_unmap(sley__stack stacks[], size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count;) {
        sley__reservation run = {0};
        size_t end = i + find_run(stacks + i, count - i, &run);
        bool gone = munmap(run.bottom, run.size) == 0;
        if (gone)
            mapped -= end - i;
        else
            madvise(run.bottom, run.size, MADV_DONTNEED);
        for (; i < end; i++) {
            if (!gone)
                stacks[kept++] = stacks[i];
            else if (memcheck)
                VALGRIND_STACK_DEREGISTER(stacks[i].valgrind_id);
        }
    }
    return kept;
}

size_t sley__stack_touched(const sley__stack *stack)
{
    unsigned char resident[128];
    size_t page = (size_t)getpagesize(), pages = stack->size / page;
    for (size_t i = 0; i < pages; i++) {
        size_t count = pages - i < sizeof resident ? pages - i : sizeof resident;
        if (i % sizeof resident == 0 && mincore(stack->bottom + i * page, count * page, resident))
            return 0;
        if (resident[i % sizeof resident] & 1)
            return (pages - i) * page;
    }
    return 0;
}

void sley__stack_untouch(const sley__stack *stack)
{
    madvise(stack->bottom, stack->size - (size_t)getpagesize(), MADV_DONTNEED);
}

static struct sigaction earlier_action;
static void (*_Atomic fault_reporter)(const char *address);

static void on_fault(int signo, siginfo_t *info, void *context)
{
    bool sent = info->si_code <= 0;
    if (!sent)
        fault_reporter(info->si_addr);
    if (earlier_action.sa_handler == SIG_IGN && sent)
        return;
    if (earlier_action.sa_handler == SIG_DFL || earlier_action.sa_handler == SIG_IGN ||
        (unsigned)earlier_action.sa_flags & SA_RESETHAND) {
        /* A real fault comes again on return, so that a core file shows where it was. */
        sigaction(signo, &earlier_action, NULL);
        if (sent)
            raise(signo);
    } else if (earlier_action.sa_flags & SA_SIGINFO) {
        earlier_action.sa_sigaction(signo, info, context);
    } else {
        earlier_action.sa_handler(signo);
    }
}

/* The earlier handler is called from sley's, so that takes its mask and its flags. It runs on the
 * alternate stack in any case, since a stack that has overflowed has no room. */
static void catch_faults(void)
{
    sigaction(SIGSEGV, NULL, &earlier_action);
    struct sigaction action = earlier_action;
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | (action.sa_flags & (SA_NODEFER | SA_RESTART));
    sigaction(SIGSEGV, &action, NULL);
}

int sley__faults_watch(sley__stack *spare, void (*report)(const char *address))
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    fault_reporter = report;
    pthread_once(&once, catch_faults);

    stack_t present;
    if (sigaltstack(NULL, &present) == 0 && !(present.ss_flags & SS_DISABLE))
        return 0;
    int error = sley__stack_map(spare, SIGNAL_STACK_SIZE, &(sley__reservation){0}, 0);
    if (!error)
        sigaltstack(&(stack_t){.ss_sp = spare->bottom, .ss_size = spare->size}, NULL);
    return error;
}

void sley__faults_unwatch(sley__stack *spare)
{
    if (!spare->bottom)
        return;
    stack_t present;
    if (sigaltstack(NULL, &present) == 0 && present.ss_sp == spare->bottom)
        sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    sley__stack_unmap(spare, 1);
    *spare = (sley__stack){0};
}
