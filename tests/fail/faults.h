/* Decides which of sley's calls fail, and keeps count of the memory that sley holds. */
#ifndef SLEY_TESTS_FAIL_FAULTS_H
#define SLEY_TESTS_FAIL_FAULTS_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>

typedef enum fault_kind {
    FAULT_MEMORY = 1, /* An allocation, a mapping or a thread's start. */
    FAULT_CALL = 2,   /* Any other call that can fail. */
    FAULT_HICCUP = 4, /* No failure: a short write, EINTR, a busy ring, no provided buffer. */
} fault_kind;

/* Of the calls of these kinds, on all threads, the `nth` fails; then every `period`th, unless
 * that is 0. */
void faults_arm(unsigned kinds, long nth, long period);
/* After so many failures no more come. 0: no limit. */
void faults_limit(long most);
void faults_disarm(void);
bool faults_armed(void);

/* The first call that failed since faults_arm(). `name` is NULL if none has. */
struct fault {
    const char *name;
    const void *caller;
};
struct fault fault_first(void);

/* Whether some call has been made to fail with this errno. */
bool fault_gave(int error);

/* For a stand-in: counts the call and tells whether it is to fail, with errno set if so. */
#define fails(kind, error) fault_strikes(kind, error, __func__, __builtin_return_address(0))
bool fault_strikes(fault_kind kind, int error, const char *name, const void *caller);

/* Defines `stand_in`, which makes `call` unless it fails. */
#define STAND_IN(type, stand_in, call, kind, error, failure) \
    type stand_in { return fails(kind, error) ? (failure) : (call); }

/* ---- Memory ---- */

/* These two also serve for memory that sley hands to a test. */
void *faulty_malloc(size_t size);
void faulty_free(void *block);

/* For stand-ins, to keep the books. */
void *block_note(void *block, const void *caller);
void block_forget(void *block);
void mappings_note(ptrdiff_t bytes);
size_t block_size(void *block);
#define ALLOCATOR(stand_in, call)                                                           \
    STAND_IN(void *, stand_in, block_note(call, __builtin_return_address(0)), FAULT_MEMORY, \
             ENOMEM, NULL)

size_t blocks_held(void);
size_t bytes_mapped(void);
/* Says where the newest `count` blocks were allocated. */
void blocks_print(size_t count);
/* Prints the place as addr2line takes it. */
void place_print(const char *what, const void *caller);

#endif
