/* Ops that set the permissions and the times of a file. */
#include "io/fs/file.h"

sley_op *sley_file_set_mode(sley_file *f, mode_t mode)
{
    static const sley__blocking_class cls = {
        SLEY__OPEN_FILE_OP("file_set_mode", sley__open_file_op_start)};
    if (!f)
        return sley__op_ready(-EBADF);
    sley__open_file_op *self = sley__open_file_op_new(&cls, sizeof *self, f, SLEY__FILE_SET_MODE);
    if (self)
        self->base.call.mode = mode;
    return (sley_op *)self;
}

sley_op *sley_path_set_mode(const char *path, mode_t mode)
{
    static const sley__blocking_class cls = {SLEY__FILE_OP("path_set_mode")};
    if (!path)
        return sley__op_ready(-EINVAL);
    sley__file_call call = {SLEY__FILE_SET_MODE, .path = path, .mode = mode};
    return sley__file_op_new(&cls, sizeof(sley__file_op), &call);
}

typedef struct times_op {
    sley__open_file_op base; /* For a path, its file is not used. */
    sley__file_times times;
} times_op;

/* Completes a new op, which may be NULL. */
static sley_op *with_times(times_op *self, sley_ns accessed, sley_ns modified)
{
    if (self) {
        self->times = (sley__file_times){accessed, modified};
        self->base.base.call.data = &self->times;
    }
    return (sley_op *)self;
}

sley_op *sley_file_set_times(sley_file *f, sley_ns accessed, sley_ns modified)
{
    static const sley__blocking_class cls = {
        SLEY__OPEN_FILE_OP("file_set_times", sley__open_file_op_start)};
    if (!f)
        return sley__op_ready(-EBADF);
    times_op *self = sley__open_file_op_new(&cls, sizeof *self, f, SLEY__FILE_SET_TIMES);
    return with_times(self, accessed, modified);
}

sley_op *sley_path_set_times(const char *path, sley_ns accessed, sley_ns modified)
{
    static const sley__blocking_class cls = {SLEY__FILE_OP("path_set_times")};
    if (!path)
        return sley__op_ready(-EINVAL);
    sley__file_call call = {SLEY__FILE_SET_TIMES, .path = path};
    return with_times(sley__file_op_new(&cls, sizeof(times_op), &call), accessed, modified);
}
