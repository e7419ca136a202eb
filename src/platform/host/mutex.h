/* The system's locks, which put a thread to sleep while it waits. Each is unlocked when zeroed. */
#ifndef SLEY_PLATFORM_HOST_MUTEX_H
#define SLEY_PLATFORM_HOST_MUTEX_H

#include "platform/host/types.h"

#include <stdbool.h>

void sley__host_lock(sley__host_mutex *mutex);
bool sley__host_try_lock(sley__host_mutex *mutex);
void sley__host_unlock(sley__host_mutex *mutex);

void sley__host_read_lock(sley__host_rwlock *lock);
void sley__host_read_unlock(sley__host_rwlock *lock);
void sley__host_write_lock(sley__host_rwlock *lock);
void sley__host_write_unlock(sley__host_rwlock *lock);

#endif
