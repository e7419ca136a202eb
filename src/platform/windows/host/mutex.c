/* The system's locks, which are all slim reader-writer locks. */
#include "platform/host/mutex.h"

void sley__host_lock(sley__host_mutex *mutex) { AcquireSRWLockExclusive(mutex); }
bool sley__host_try_lock(sley__host_mutex *mutex) { return TryAcquireSRWLockExclusive(mutex); }
void sley__host_unlock(sley__host_mutex *mutex) { ReleaseSRWLockExclusive(mutex); }

void sley__host_read_lock(sley__host_rwlock *lock) { AcquireSRWLockShared(lock); }
void sley__host_read_unlock(sley__host_rwlock *lock) { ReleaseSRWLockShared(lock); }
void sley__host_write_lock(sley__host_rwlock *lock) { AcquireSRWLockExclusive(lock); }
void sley__host_write_unlock(sley__host_rwlock *lock) { ReleaseSRWLockExclusive(lock); }
