/* Finds the C++ runtime, if the program has one, and answers the search for a handler. */
#include "platform/host/exceptions.h"

#include <sley/library.h>

#include <stdatomic.h>
#include <stdlib.h>

/* The codes with which the two kinds of C++ runtime throw. */
#define GCC_THROW 0x20474343UL
#define MSVC_THROW 0xE06D7363UL

/* No weak symbol finds the runtime: lld would then leave the runtime's own uses of it unresolved.
 */
static void *(*_Atomic get_exceptions)(void);

sley__exceptions *sley__exceptions_here(void)
{
    void *(*get)(void) = get_exceptions;
    return get ? get() : NULL;
}

/* The library is static, so the runtime that it is told of is one that its own module loads. */
bool sley__exceptions_adopt_runtime(void *(*get)(void))
{
    void *(*none)(void) = NULL;
    return get && atomic_compare_exchange_strong(&get_exceptions, &none, get);
}

/* The handler of sley__bar_exceptions(). When its throw returns, gcc's runtime calls
 * std::terminate. Microsoft's cannot be made to return. */
__attribute__((used)) EXCEPTION_DISPOSITION sley__refuse_exception(EXCEPTION_RECORD *record)
{
    if (record->ExceptionCode != GCC_THROW && record->ExceptionCode != MSVC_THROW)
        return ExceptionContinueSearch;
    sley_log(SLEY__ESCAPED_EXCEPTION);
    if (record->ExceptionCode == MSVC_THROW)
        abort();
    return ExceptionContinueExecution;
}

/* The handler of the outermost frame on each of sley's stacks. It does what Windows' own does on a
 * thread's stack, so that a crash in a task reaches the program's filter and a debugger. */
__attribute__((used)) EXCEPTION_DISPOSITION
sley__on_unhandled_exception(EXCEPTION_RECORD *record, void *frame, CONTEXT *context)
{
    (void)frame;
    LONG verdict = UnhandledExceptionFilter(&(EXCEPTION_POINTERS){record, context});
    if (verdict == EXCEPTION_EXECUTE_HANDLER)
        TerminateProcess(GetCurrentProcess(), record->ExceptionCode);
    return verdict == EXCEPTION_CONTINUE_EXECUTION ? ExceptionContinueExecution
                                                   : ExceptionContinueSearch;
}
