/* Ops that keep an open file alive. */
#ifndef SLEY_IO_FS_FILE_H
#define SLEY_IO_FS_FILE_H

#include "io/fs/file_op.h"

#include <sley/file.h>

typedef struct sley__open_file_op {
    sley__file_op base;
    sley_file *file;
} sley__open_file_op;

ssize_t sley__open_file_op_start(sley_op *op, sley_loop *loop);
ssize_t sley__open_file_op_start_cached(sley_op *op, sley_loop *loop);
void sley__open_file_op_clean_up(sley__blocking_job *job);

#define SLEY__OPEN_FILE_OP(op_name, start_hook)                              \
    SLEY__BLOCKING_OP_WITH(op_name, start_hook), .work = sley__file_op_work, \
                                                 .clean_up = sley__open_file_op_clean_up

/* Allocates `size` bytes that begin with an op for a call on the descriptor of `f`. The call's
 * other fields are zero. NULL if there is no memory. */
void *sley__open_file_op_new(const sley__blocking_class *cls, size_t size, sley_file *f,
                             sley__file_verb verb);

#endif
