/* Open files, and the ops on them. */
#include "io/fs/file.h"

#include "core/op/op.h"
#include "io/handle/closer.h"
#include "io/transport/file_stream.h"
#include "platform/host/biased_lock.h"
#include "platform/host/types.h"
#include "platform/io/descriptor.h"

#include <sley/library.h>

#include <limits.h>
#include <stdlib.h>

/* The user's pointer counts as one reference, and so does each op from its constructor on. */
struct sley_file {
    sley__biased_lock lock; /* For `refs`. An atomic count would slow a cached read down. */
    size_t refs;
    int fd; /* -1 once the close op has taken it. */
    unsigned generation;
    bool writable;
    bool local; /* The kernel's caches may answer for it. */
    atomic_bool closed;
    atomic_bool cached; /* Reads try the page cache first. Relaxed: it is a hint. */
};

/* Gives the new count. A forked child does not count, because one of the parent's threads may have
 * held the lock. */
SLEY__INLINE size_t add_refs(sley_file *f, int change)
{
    if (sley__unlikely(f->generation != sley__generation))
        return SIZE_MAX;
    sley__biased_lock_acquire(&f->lock);
    size_t refs = f->refs += (size_t)change;
    sley__biased_lock_release(&f->lock);
    return refs;
}

SLEY__COLD static void destroy(sley_file *f)
{
    if (f->fd >= 0)
        sley__close_file(f->fd, f->writable);
    free(f);
}

static void unref(sley_file *f)
{
    if (add_refs(f, -1) == 0)
        destroy(f);
}

static bool usable(const sley_file *f)
{
    return !atomic_load_explicit(&f->closed, memory_order_relaxed) &&
           f->generation == sley__generation;
}

int sley_file_fd(const sley_file *f) { return f && usable(f) ? f->fd : -EBADF; }

/* ---- Opening ---- */

typedef struct open_op {
    sley__file_op base;
    sley_file **file;
    sley_stream **stream;
} open_op;

static bool changes_files(int flags)
{
    return flags & (O_CREAT | O_TRUNC) || (flags & SLEY__OPEN_UNNAMED) == SLEY__OPEN_UNNAMED;
}

/* Makes `memory` the file that owns `fd`. */
static sley_file *init_file(sley_file *memory, int fd)
{
    unsigned traits = sley__tls.io->files->traits(fd);
    *memory = (sley_file){.refs = 1,
                          .fd = fd,
                          .generation = sley__generation,
                          .writable = traits & SLEY__FILE_WRITABLE,
                          .cached = traits & SLEY__FILE_CACHED};
    return memory;
}

static int wrap(const open_op *self, int fd)
{
    if (self->stream) {
        *self->stream = sley__file_stream_new(fd);
        return *self->stream ? 0 : -ENOMEM;
    }
    sley_file *f = malloc(sizeof *f);
    if (!f)
        return -ENOMEM;
    *self->file = init_file(f, fd);
    f->local = self->base.call.is_local;
    return 0;
}

static ssize_t open_finish(sley__blocking_job *job, ssize_t fd)
{
    const open_op *self = (open_op *)job;
    const sley__file_call *call = &self->base.call;
    if (fd == -ESPIPE)
        sley_log("\"%s\" is a pipe or a terminal, not a file: use sley_stream_from_fd", call->path);
    if (fd < 0)
        return fd;
    bool undone = sley__op_cancelled(&job->op) && !changes_files(call->flags);
    int status = undone ? -ECANCELED : wrap(self, (int)fd);
    if (status < 0)
        sley__fd_close((int)fd);
    return status;
}

static sley_op *new_open(sley_file **file, sley_stream **stream, const char *path, int flags,
                         mode_t mode)
{
    static const sley__blocking_class cls = {
        SLEY__BLOCKING_OP_WITH("file_open", sley__file_op_start_cached), .work = sley__file_op_open,
        .finish = open_finish};
    if (!path || (!file && !stream))
        return sley__op_ready(-EINVAL);
    sley__file_call call = {SLEY__FILE_OPEN, .path = path, .flags = flags, .mode = mode};
    open_op *self = sley__file_op_new(&cls, sizeof *self, &call);
    if (self) {
        self->file = file;
        self->stream = stream;
    }
    return (sley_op *)self;
}

sley_op *sley_file_open(sley_file **out, const char *path, int flags, mode_t mode)
{
    if (out)
        *out = NULL;
    return new_open(out, NULL, path, flags, mode);
}

sley_op *sley_file_open_stream(sley_stream **out, const char *path, int flags, mode_t mode)
{
    if (out)
        *out = NULL;
    return new_open(NULL, out, path, flags, mode);
}

/* ---- Opening a temporary file ---- */

typedef struct temp_op {
    sley__file_op base;
    sley_file **file;
    char **path;
    char *name;        /* At exit, `path` may be gone before the call has ended. */
    sley_file *memory; /* Allocated first, so that nothing can fail once the file exists. */
} temp_op;

static ssize_t temp_finish(sley__blocking_job *job, ssize_t fd)
{
    temp_op *self = (temp_op *)job;
    if (fd < 0)
        return fd;
    *self->file = init_file(self->memory, (int)fd);
    *self->path = self->name;
    self->memory = NULL;
    return 0;
}

static void temp_clean_up(sley__blocking_job *job) { free(((temp_op *)job)->memory); }

sley_op *sley_file_open_temp(sley_file **out, char **path, const char *folder, const char *prefix)
{
    static const sley__blocking_class cls = {SLEY__BLOCKING_OP("file_open_temp"),
                                             .work = sley__file_op_open, .finish = temp_finish,
                                             .clean_up = temp_clean_up};
    if (out)
        *out = NULL;
    if (path)
        *path = NULL;
    if (!out || !path || !sley__temp_prefix_is_valid(prefix))
        return sley__op_ready(-EINVAL);
    sley__file_call call = {SLEY__FILE_OPEN_TEMP, .path = folder, .new_path = prefix ? prefix : ""};
    sley_file *memory = malloc(sizeof *memory);
    temp_op *self = memory ? sley__file_op_new(&cls, sizeof *self, &call) : NULL;
    if (!self) {
        free(memory);
        return NULL;
    }
    self->base.call.data = (void *)&self->name;
    self->file = out;
    self->path = path;
    self->memory = memory;
    return (sley_op *)self;
}

/* ---- Ops on an open file ---- */

ssize_t sley__open_file_op_start(sley_op *op, sley_loop *loop)
{
    return usable(((sley__open_file_op *)op)->file) ? sley__blocking_start(op, loop) : -EBADF;
}

ssize_t sley__open_file_op_start_cached(sley_op *op, sley_loop *loop)
{
    const sley_file *f = ((sley__open_file_op *)op)->file;
    return f->local && usable(f) ? sley__file_op_start_cached(op, loop)
                                 : sley__open_file_op_start(op, loop);
}

void sley__open_file_op_clean_up(sley__blocking_job *job)
{
    unref(((sley__open_file_op *)job)->file);
}

void *sley__open_file_op_new(const sley__blocking_class *cls, size_t size, sley_file *f,
                             sley__file_verb verb)
{
    sley__open_file_op *self = sley__blocking_new(cls, size, &sley__file_pool);
    if (self) {
        self->base.call = (sley__file_call){verb, .fd = f->fd};
        self->file = f;
        add_refs(f, 1);
    }
    return self;
}

static sley_op *new_call(const sley__blocking_class *cls, sley_file *f, sley__file_verb verb,
                         const void *data, size_t size, int64_t offset)
{
    if (!f)
        return sley__op_ready(-EBADF);
    if (offset < 0 || size > (uint64_t)(INT64_MAX - offset) || (!data && size != 0))
        return sley__op_ready(-EINVAL);
    sley__file_op *self = sley__open_file_op_new(cls, sizeof(sley__open_file_op), f, verb);
    if (self) {
        self->call.data = (void *)data;
        self->call.size = size;
        self->call.offset = offset;
    }
    return (sley_op *)self;
}

static ssize_t read_start(sley_op *op, sley_loop *loop)
{
    sley__open_file_op *self = (sley__open_file_op *)op;
    sley_file *f = self->file;
    if (!usable(f))
        return -EBADF;
    if (self->base.call.size == 0)
        return 0;
    if (self->base.call.size <= SLEY__FILE_MOST_AT_ONCE &&
        atomic_load_explicit(&f->cached, memory_order_relaxed)) {
        ssize_t result = sley__tls.io->files->read_cached(&self->base.call);
        if (result >= 0)
            return result;
        if (result == -EOPNOTSUPP)
            atomic_store_explicit(&f->cached, false, memory_order_relaxed);
    }
    return sley__blocking_start(op, loop);
}

__attribute__((flatten)) sley_op *sley_file_read(sley_file *f, void *buf, size_t n, int64_t offset)
{
    static const sley__blocking_class cls = {SLEY__OPEN_FILE_OP("file_read", read_start)};
    return new_call(&cls, f, SLEY__FILE_READ, buf, n, offset);
}

sley_op *sley_file_write(sley_file *f, const void *buf, size_t n, int64_t offset)
{
    static const sley__blocking_class cls = {
        SLEY__OPEN_FILE_OP("file_write", sley__open_file_op_start)};
    return new_call(&cls, f, SLEY__FILE_WRITE, buf, n, offset);
}

sley_op *sley_file_sync(sley_file *f)
{
    static const sley__blocking_class cls = {
        SLEY__OPEN_FILE_OP("file_sync", sley__open_file_op_start)};
    return new_call(&cls, f, SLEY__FILE_SYNC, NULL, 0, 0);
}

sley_op *sley_file_sync_data(sley_file *f)
{
    static const sley__blocking_class cls = {
        SLEY__OPEN_FILE_OP("file_sync_data", sley__open_file_op_start)};
    return new_call(&cls, f, SLEY__FILE_SYNC_DATA, NULL, 0, 0);
}

sley_op *sley_file_truncate(sley_file *f, int64_t size)
{
    static const sley__blocking_class cls = {
        SLEY__OPEN_FILE_OP("file_truncate", sley__open_file_op_start)};
    return new_call(&cls, f, SLEY__FILE_TRUNCATE, NULL, 0, size);
}

/* ---- Closing. The op takes over the reference of the user's pointer. ---- */

/* If other ops still use the file, the last of them closes it. */
static ssize_t close_start(sley_op *op, sley_loop *loop)
{
    sley_file *f = ((sley__open_file_op *)op)->file;
    bool alone = usable(f) && add_refs(f, 0) == 1;
    f->closed = true;
    if (!alone)
        return 0;
    return f->local && !f->writable ? sley__file_op_start_cached(op, loop)
                                    : sley__blocking_start(op, loop);
}

/* If the pool has no thread for the call, this is not called, and the clean-up closes the file. */
static ssize_t close_finish(sley__blocking_job *job, ssize_t result)
{
    ((sley__open_file_op *)job)->file->fd = -1;
    return result;
}

static void drop_handle(sley_file *f)
{
    f->closed = true;
    unref(f);
}

static void close_clean_up(sley__blocking_job *job)
{
    drop_handle(((sley__open_file_op *)job)->file);
}

sley_op *sley_file_close(sley_file *f)
{
    static const sley__blocking_class cls = {
        .op = {.name = "file_close",
               .start = close_start,
               .destroy = sley__blocking_destroy,
               .starts_cancelled = true},
        .work = sley__file_op_work,
        .finish = close_finish,
        .clean_up = close_clean_up,
    };
    if (!f)
        return sley__op_ready(0);
    sley__open_file_op *self =
        sley__file_op_new(&cls, sizeof *self, &(sley__file_call){SLEY__FILE_CLOSE, .fd = f->fd});
    if (!self) {
        drop_handle(f);
        return NULL;
    }
    self->file = f;
    self->base.job.op.flags |= SLEY__OP_RESISTS;
    return (sley_op *)self;
}
