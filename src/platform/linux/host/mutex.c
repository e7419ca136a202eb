/* The system's locks, from POSIX threads. */
#include "platform/host/mutex.h"

void sley__host_lock(sley__host_mutex *mutex) { pthread_mutex_lock(mutex); }
bool sley__host_try_lock(sley__host_mutex *mutex) { return pthread_mutex_trylock(mutex) == 0; }
void sley__host_unlock(sley__host_mutex *mutex) { pthread_mutex_unlock(mutex); }

void sley__host_read_lock(sley__host_rwlock *lock) { pthread_rwlock_rdlock(lock); }
void sley__host_read_unlock(sley__host_rwlock *lock) { pthread_rwlock_unlock(lock); }
void sley__host_write_lock(sley__host_rwlock *lock) { pthread_rwlock_wrlock(lock); }
void sley__host_write_unlock(sley__host_rwlock *lock) { pthread_rwlock_unlock(lock); }
