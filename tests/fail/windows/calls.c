/* Stands in for Windows' calls. sley reaches one that is in a DLL through a pointer, whose name is
 * the call's after "__imp_", so the stand-in for such a call is another pointer. */
#include "../faults.h"

#include <sley/base.h>

#include <malloc.h>
#include <process.h>
#include <stdio.h>

// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration.
#define POINTER(name, stand_in) void *(name) = (void *)(stand_in)

/* As fails(), with Windows' own error for the errno. */
#define refused(kind, error, code) (fails(kind, error) && (SetLastError(code), true))
#define no_memory() refused(FAULT_MEMORY, ENOMEM, ERROR_NOT_ENOUGH_MEMORY)
#define no_handle() refused(FAULT_CALL, EMFILE, ERROR_TOO_MANY_OPEN_FILES)

size_t block_size(void *block) { return _msize(block); }

void place_print(const char *what, const void *caller)
{
    (void)fprintf(stderr, "%s at %p, loaded at %p\n", what, caller, (void *)GetModuleHandleW(NULL));
}

/* ---- Memory and threads ---- */

static void *aligned_malloc(size_t size, size_t alignment)
{
    return no_memory() ? NULL
                       : block_note(_aligned_malloc(size, alignment), __builtin_return_address(0));
}

static void aligned_free(void *block)
{
    block_forget(block);
    _aligned_free(block);
}

/* A release is not told the size, so each mapping counts as one byte. */
static void *virtual_alloc(void *address, size_t size, DWORD how, DWORD protection)
{
    void *pages = no_memory() ? NULL : VirtualAlloc(address, size, how, protection);
    mappings_note(pages && how & MEM_RESERVE);
    return pages;
}

static BOOL virtual_free(void *address, size_t size, DWORD how)
{
    mappings_note(-(how == MEM_RELEASE));
    return VirtualFree(address, size, how);
}

STAND_IN(static uintptr_t,
         begin_thread(void *security, unsigned stack_size, _beginthreadex_proc_type fn, void *arg,
                      unsigned flags, unsigned *id),
         _beginthreadex(security, stack_size, fn, arg, flags, id), FAULT_MEMORY, EAGAIN, 0)

POINTER(faulty___imp__aligned_malloc, aligned_malloc);
POINTER(faulty___imp__aligned_free, aligned_free);
POINTER(faulty___imp_VirtualAlloc, virtual_alloc);
POINTER(faulty___imp_VirtualFree, virtual_free);
POINTER(faulty___imp__beginthreadex, begin_thread);

/* ---- Handles ---- */

static HANDLE create_port(HANDLE file, HANDLE port, ULONG_PTR key, DWORD threads)
{
    return no_handle() ? NULL : CreateIoCompletionPort(file, port, key, threads);
}

static HANDLE create_event(SECURITY_ATTRIBUTES *security, BOOL manual, BOOL set,
                           const wchar_t *name)
{
    return no_handle() ? NULL : CreateEventW(security, manual, set, name);
}

static SOCKET create_socket(int family, int type, int protocol, WSAPROTOCOL_INFOW *info,
                            GROUP group, DWORD flags)
{
    return refused(FAULT_CALL, EMFILE, WSAEMFILE)
               ? INVALID_SOCKET
               : WSASocketW(family, type, protocol, info, group, flags);
}

POINTER(faulty___imp_CreateIoCompletionPort, create_port);
POINTER(faulty___imp_CreateEventW, create_event);
POINTER(faulty___imp_WSASocketW, create_socket);
