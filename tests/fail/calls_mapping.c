/* Stands in for Linux's calls that map memory and start threads. */
#include "faults.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

size_t block_size(void *block) { return malloc_usable_size(block); }

void place_print(const char *what, const void *caller)
{
    Dl_info info = {0};
    dladdr(caller, &info);
    (void)fprintf(stderr, "%s at %#zx\n", what,
                  (size_t)((uintptr_t)caller - (uintptr_t)info.dli_fbase - 1));
}

ALLOCATOR(faulty_aligned_alloc(size_t alignment, size_t size), aligned_alloc(alignment, size))

void *faulty_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    if (fails(FAULT_MEMORY, ENOMEM))
        return MAP_FAILED;
    void *mapping = mmap(address, size, protection, flags, fd, offset);
    if (mapping != MAP_FAILED)
        mappings_note((ptrdiff_t)size);
    return mapping;
}

int faulty_munmap(void *address, size_t size)
{
    int status = munmap(address, size);
    if (status == 0)
        mappings_note(-(ptrdiff_t)size);
    return status;
}

STAND_IN(int, faulty_mprotect(void *address, size_t size, int protection),
         mprotect(address, size, protection), FAULT_MEMORY, ENOMEM, -1)
STAND_IN(int, faulty_madvise(void *address, size_t size, int advice),
         madvise(address, size, advice), FAULT_MEMORY, ENOMEM, -1)
STAND_IN(FILE *, faulty_open_memstream(char **text, size_t *size), open_memstream(text, size),
         FAULT_MEMORY, ENOMEM, NULL)
STAND_IN(int,
         faulty_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                               void *(*fn)(void *), void *arg),
         pthread_create(thread, attributes, fn, arg), FAULT_MEMORY, EAGAIN, EAGAIN)
