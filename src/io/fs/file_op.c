/* The op that makes one file call on a pool of threads. */
#include "io/fs/file_op.h"

#include "io/handle/closer.h"

#include <sley/library.h>

#include <string.h>

sley__blocking_pool sley__file_pool = SLEY__BLOCKING_POOL("sley-files", SLEY__BLOCKING_THREADS);

ssize_t sley__file_op_start_cached(sley_op *op, sley_loop *loop)
{
    sley__file_op *self = (sley__file_op *)op;
    const sley__files *files = sley__tls.io->files;
    ssize_t result = files->call_cached ? files->call_cached(&self->call) : -EAGAIN;
    if (result == -EAGAIN)
        return sley__blocking_start(op, loop);
    return ((const sley__blocking_class *)op->cls)->finish(&self->job, result);
}

ssize_t sley__file_op_work(sley__blocking_job *job)
{
    return sley__tls.io->files->call(&((sley__file_op *)job)->call);
}

ssize_t sley__file_op_open(sley__blocking_job *job)
{
    ssize_t result = sley__file_op_work(job);
    if (result != -EMFILE)
        return result;
    sley__await_background_closes();
    return sley__file_op_work(job);
}

void *sley__file_op_new(const sley__blocking_class *cls, size_t size, const sley__file_call *call)
{
    size_t first = call->path ? strlen(call->path) + 1 : 0;
    size_t second = call->new_path ? strlen(call->new_path) + 1 : 0;
    sley__file_op *self = sley__blocking_new(cls, size + first + second, &sley__file_pool);
    if (!self)
        return NULL;
    self->call = *call;
    if (first)
        self->call.path = memcpy((char *)self + size, call->path, first);
    if (second)
        self->call.new_path = memcpy((char *)self + size + first, call->new_path, second);
    return self;
}

bool sley__temp_prefix_is_valid(const char *prefix)
{
    bool valid = !prefix || !strpbrk(prefix, sley__path_separators);
    if (!valid)
        sley_log("the prefix \"%s\" of a temporary name has a slash: give the folder apart",
                 prefix);
    return valid;
}
