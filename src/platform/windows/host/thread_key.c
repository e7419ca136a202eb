/* Keys that hold a pointer for each thread. */
#include "platform/windows/host/thread_key.h"

#include "platform/host/thread.h"

#include <stdlib.h>

enum { MOST_KEYS = 16, MOST_PASSES = 4 };

static struct {
    DWORD slot;
    void (*at_thread_end)(void *value);
} keys[MOST_KEYS];
static unsigned key_count;

/* Only fiber-local slots have destructors, and those run once and in no stated order. So the values
 * are in thread-local slots, and this one slot tells when a thread ends. */
static DWORD end_slot;

BOOLEAN NTAPI RtlDllShutdownInProgress(void);

/* One destructor may set a key whose own has run. */
void sley__thread_keys_finish(void)
{
    for (int pass = 0; pass < MOST_PASSES; pass++) {
        for (unsigned key = 0; key < key_count; key++) {
            void *value = TlsGetValue(keys[key].slot);
            if (value && keys[key].at_thread_end) {
                TlsSetValue(keys[key].slot, NULL);
                keys[key].at_thread_end(value);
            }
        }
    }
}

/* Windows also calls it as the process ends, when other threads have been killed at any point. */
static void WINAPI on_thread_end(void *thread_id)
{
    if ((uintptr_t)thread_id == GetCurrentThreadId() && !RtlDllShutdownInProgress())
        sley__thread_keys_finish();
}

void sley__thread_key_create(sley__thread_key *key, void (*at_thread_end)(void *value))
{
    if (key_count == 0)
        end_slot = FlsAlloc(on_thread_end);
    DWORD slot = TlsAlloc();
    if (key_count == MOST_KEYS || slot == TLS_OUT_OF_INDEXES || end_slot == FLS_OUT_OF_INDEXES)
        abort();
    keys[key_count].slot = slot;
    keys[key_count].at_thread_end = at_thread_end;
    *key = key_count++;
}

void *sley__thread_key_get(sley__thread_key key) { return TlsGetValue(keys[key].slot); }

int sley__thread_key_set(sley__thread_key key, const void *value)
{
    void *thread_id = (void *)(uintptr_t)GetCurrentThreadId(); /* NOLINT(*-int-to-ptr) */
    if (value && keys[key].at_thread_end && !FlsSetValue(end_slot, thread_id))
        return -ENOMEM;
    return TlsSetValue(keys[key].slot, (void *)value) ? 0 : -ENOMEM;
}
