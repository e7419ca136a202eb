/* Maps stacks that Windows grows as it does a thread's, and catches their overflow.
 *
 * Committed memory is charged even if it is never touched. So a stack begins as one committed page
 * above a few PAGE_GUARD pages, and the system moves those down as they are hit. */
#include "platform/host/stack.h"

#include "platform/host/types.h"

#include <stdalign.h>
#include <stdatomic.h>

enum {
    PAGE = 4096,
    GUARD_PAGES = 3,
    /* The part of SLEY__STACK_GUARD on which the handlers of an overflow run. */
    HANDLER_ROOM = 32 * 1024,
};

/* It lies just above the stack, in its highest page. context.S gives it to the thread's fields. */
typedef struct header {
    alignas(64) char *limit; /* The lowest page in use, as of when the stack was last finished. */
    char *mapping;
} header;

static header *header_of(const sley__stack *stack)
{
    return (header *)(void *)(stack->bottom + stack->size);
}

static char *mapping_of(const sley__stack *stack) { return stack->bottom - SLEY__STACK_GUARD; }
static char *top_page_of(const sley__stack *stack) { return (char *)(header_of(stack) + 1) - PAGE; }

static bool guard_below_top_page(const sley__stack *stack)
{
    size_t size = (size_t)GUARD_PAGES * PAGE;
    *header_of(stack) = (header){top_page_of(stack), mapping_of(stack)};
    return VirtualAlloc(top_page_of(stack) - size, size, MEM_COMMIT, PAGE_READWRITE | PAGE_GUARD);
}

/* A mapping can only be released whole, so each stack is one, and reservations stay empty. */
int sley__stack_map(sley__stack *stack, size_t size, sley__reservation *reservation,
                    size_t expected)
{
    (void)reservation, (void)expected;
    size = (size + sizeof(header) + PAGE - 1) & ~(size_t)(PAGE - 1);
    char *mapping = VirtualAlloc(NULL, SLEY__STACK_GUARD + size, MEM_RESERVE, PAGE_READWRITE);
    if (!mapping)
        return -ENOMEM;
    sley__stack made = {.bottom = mapping + SLEY__STACK_GUARD, .size = size - sizeof(header)};
    if (!VirtualAlloc(top_page_of(&made), PAGE, MEM_COMMIT, PAGE_READWRITE) ||
        !guard_below_top_page(&made)) {
        VirtualFree(mapping, 0, MEM_RELEASE);
        return -ENOMEM;
    }
    *stack = made;
    return 0;
}

void sley__reservation_free(sley__reservation *reservation) { (void)reservation; }

size_t sley__stack_unmap(sley__stack stacks[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        VirtualFree(mapping_of(&stacks[i]), 0, MEM_RELEASE);
    return 0;
}

size_t sley__stack_touched(const sley__stack *stack)
{
    const char *end = top_page_of(stack) + PAGE;
    MEMORY_BASIC_INFORMATION region;
    for (const char *at = stack->bottom; at < end && VirtualQuery(at, &region, sizeof region);
         at += region.RegionSize)
        if (region.State == MEM_COMMIT && !(region.Protect & PAGE_GUARD))
            return (size_t)(end - at);
    return 0;
}

/* Committing the guard pages again cannot exceed the limit: at least as many were just given up. */
void sley__stack_untouch(const sley__stack *stack)
{
    if (header_of(stack)->limit == top_page_of(stack))
        return;
    VirtualFree(mapping_of(stack), (size_t)(top_page_of(stack) - mapping_of(stack)), MEM_DECOMMIT);
    (void)guard_below_top_page(stack);
}

static void (*_Atomic fault_reporter)(const char *address);

static LONG CALLBACK on_fault(EXCEPTION_POINTERS *fault)
{
    const EXCEPTION_RECORD *record = fault->ExceptionRecord;
    if (record->ExceptionCode == EXCEPTION_STACK_OVERFLOW)
        fault_reporter(((NT_TIB *)NtCurrentTeb())->StackLimit);
    else if (record->ExceptionCode == EXCEPTION_ACCESS_VIOLATION && record->NumberParameters > 1)
        fault_reporter((const char *)record->ExceptionInformation[1]); /* NOLINT(*-int-to-ptr) */
    return EXCEPTION_CONTINUE_SEARCH;
}

/* A handler runs on the stack that has overflowed, so there is no use for `spare`. */
int sley__faults_watch(sley__stack *spare, void (*report)(const char *address))
{
    (void)spare;
    if (!atomic_exchange(&fault_reporter, report) && !AddVectoredExceptionHandler(0, on_fault)) {
        fault_reporter = NULL;
        return -ENOMEM;
    }
    /* It fails on a thread whose own stack is smaller, and the report may then be lost. */
    SetThreadStackGuarantee(&(ULONG){HANDLER_ROOM});
    return 0;
}

void sley__faults_unwatch(sley__stack *spare) { (void)spare; }
