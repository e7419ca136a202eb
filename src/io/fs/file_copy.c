/* The op that copies a file. */
#include "io/fs/file_op.h"

#include <sley/library.h>

typedef struct copy_op {
    sley__file_op base;
    sley__file_copy copy;
} copy_op;

/* A copy can take minutes, so one that has begun is asked to stop. */
static void copy_cancel(sley_op *op, sley_loop *loop)
{
    ((copy_op *)op)->copy.cancelled = true;
    sley__blocking_cancel(op, loop);
}

static ssize_t copy_finish(sley__blocking_job *job, ssize_t result)
{
    const copy_op *self = (copy_op *)job;
    if (self->copy.refusal)
        sley_log("cannot copy \"%s\" to \"%s\": %s", self->base.call.path, self->base.call.new_path,
                 self->copy.refusal);
    return result;
}

sley_op *sley_path_copy(const char *from, const char *to, unsigned flags)
{
    static const sley__blocking_class cls = {
        .op = {.name = "path_copy",
               .start = sley__blocking_start,
               .cancel = copy_cancel,
               .destroy = sley__blocking_destroy},
        .work = sley__file_op_open,
        .finish = copy_finish,
    };
    if (flags > SLEY_COPY_EXCLUSIVE)
        sley_log("sley_path_copy takes no flag but SLEY_COPY_EXCLUSIVE");
    if (!from || !to || flags > SLEY_COPY_EXCLUSIVE)
        return sley__op_ready(-EINVAL);
    sley__file_call call = {SLEY__FILE_COPY, .path = from, .new_path = to, .flags = (int)flags};
    copy_op *self = sley__file_op_new(&cls, sizeof *self, &call);
    if (self) {
        self->copy = (sley__file_copy){0};
        self->base.call.data = &self->copy;
    }
    return (sley_op *)self;
}
