/* Finds the C++ runtime, if the program has one, and answers its unwinder. */
#include "platform/host/exceptions.h"

#include <sley/library.h>

#include <unwind.h>

__attribute__((weak, visibility("default"))) sley__exceptions *__cxa_get_globals(void);

sley__exceptions *sley__exceptions_here(void)
{
    return __cxa_get_globals ? __cxa_get_globals() : NULL;
}

/* The personality routine of sley__bar_exceptions(). A failed search makes the thrower call
 * std::terminate. pthread_exit() does not search, and so passes. */
__attribute__((used)) _Unwind_Reason_Code sley__refuse_exception(int version, _Unwind_Action action)
{
    (void)version;
    if (!(action & _UA_SEARCH_PHASE))
        return _URC_CONTINUE_UNWIND;
    sley_log("a C++ exception left a task or callback: catch it there, or use sley/sley.hpp");
    return _URC_FATAL_PHASE1_ERROR;
}
