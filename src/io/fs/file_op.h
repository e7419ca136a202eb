/* The op that makes one file call on a pool of threads. */
#ifndef SLEY_IO_FS_FILE_OP_H
#define SLEY_IO_FS_FILE_OP_H

#include "platform/io/file.h"
#include "sync/blocking.h"

/* Not the pool of sley_blocking(), whose calls may take any time, and may wait for a file. */
extern sley__blocking_pool sley__file_pool;

/* Its class is a sley__blocking_class. */
typedef struct sley__file_op {
    sley__blocking_job job;
    sley__file_call call;
} sley__file_op;

/* The `start` of an op whose call is made at once if the kernel's caches can answer it. Its class
 * has a `finish`. */
ssize_t sley__file_op_start_cached(sley_op *op, sley_loop *loop);

ssize_t sley__file_op_work(sley__blocking_job *job);

/* The same for a call that needs a descriptor, which may be one that is still being closed. */
ssize_t sley__file_op_open(sley__blocking_job *job);

#define SLEY__FILE_OP(op_name) SLEY__BLOCKING_OP(op_name), .work = sley__file_op_work

/* Allocates `size` bytes that begin with the op, and copies the call with its paths. NULL if there
 * is no memory. */
void *sley__file_op_new(const sley__blocking_class *cls, size_t size, const sley__file_call *call);

/* False, with a log line, unless `prefix` can begin the name of a temporary file. */
bool sley__temp_prefix_is_valid(const char *prefix);

#endif
