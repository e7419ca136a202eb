/* Finds the C++ runtime, if the program has one, and answers its unwinder. */
#include "platform/host/exceptions.h"

#include <sley/library.h>

#include <dlfcn.h>
#include <stdatomic.h>
#include <unwind.h>

__attribute__((weak, visibility("default"))) void *__cxa_get_globals(void);

/* A static program loads no plug-ins, and its linker would warn about these. */
#pragma weak dladdr
#pragma weak dlopen

static void *(*_Atomic get_exceptions)(void) = __cxa_get_globals;

sley__exceptions *sley__exceptions_here(void)
{
    void *(*get)(void) = get_exceptions;
    return get ? get() : NULL;
}

bool sley__exceptions_adopt_runtime(void *(*get)(void))
{
    void *(*none)(void) = NULL;
    if (!get || !atomic_compare_exchange_strong(&get_exceptions, &none, get))
        return false;
    Dl_info library;
    if (dladdr && dlopen && dladdr((void *)get, &library))
        (void)dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    return true;
}

/* The personality routine of sley__bar_exceptions(). A failed search makes the thrower call
 * std::terminate. pthread_exit() does not search, and so passes. */
__attribute__((used)) _Unwind_Reason_Code sley__refuse_exception(int version, _Unwind_Action action)
{
    (void)version;
    if (!(action & _UA_SEARCH_PHASE))
        return _URC_CONTINUE_UNWIND;
    sley_log(SLEY__ESCAPED_EXCEPTION);
    return _URC_FATAL_PHASE1_ERROR;
}
