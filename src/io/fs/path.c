/* Ops that describe, rename, remove, make and list the entries of directories. */
#include "io/fs/file.h"
#include "platform/io/clock.h"
#include "platform/io/directory.h"
#include "platform/linux/libc.h"

#include <sys/sysmacros.h>

/* ---- Describing ---- */

typedef struct stat_op {
    sley__open_file_op base; /* For a path, its file is not used. */
    sley_file_info *out;
    struct statx found;
} stat_op;

static sley_ns nanoseconds_of(struct statx_timestamp time)
{
    sley_ns whole;
    if (__builtin_mul_overflow(time.tv_sec, SLEY_S(1), &whole))
        return time.tv_sec < 0 ? INT64_MIN : INT64_MAX;
    return sley__ns_add(whole, time.tv_nsec);
}

static ssize_t stat_finish(sley__blocking_job *job, ssize_t result)
{
    const stat_op *self = (stat_op *)job;
    const struct statx *found = &self->found;
    if (result == 0)
        *self->out = (sley_file_info){
            .size = found->stx_size,
            .modified = nanoseconds_of(found->stx_mtime),
            .mode = found->stx_mode,
            .links = found->stx_nlink,
            .user = found->stx_uid,
            .group = found->stx_gid,
            .device = makedev(found->stx_dev_major, found->stx_dev_minor),
            .inode = found->stx_ino,
        };
    return result;
}

/* Completes a new op, which may be NULL. */
static sley_op *storing_in(sley_file_info *out, stat_op *self)
{
    if (self) {
        self->base.base.call.data = &self->found;
        self->out = out;
    }
    return (sley_op *)self;
}

sley_op *sley_file_stat(sley_file *f, sley_file_info *out)
{
    static const sley__blocking_class cls = {SLEY__OPEN_FILE_OP("file_stat"),
                                             .finish = stat_finish};
    if (out)
        *out = (sley_file_info){0};
    if (!out || !f)
        return sley__op_ready(out ? -EBADF : -EINVAL);
    stat_op *self = sley__open_file_op_new(&cls, sizeof *self, f, SLEY__FILE_STAT);
    if (self) {
        self->base.base.call.path = "";
        self->base.base.call.flags = AT_EMPTY_PATH;
    }
    return storing_in(out, self);
}

static sley_op *stat_path(const char *path, int flags, sley_file_info *out)
{
    static const sley__blocking_class cls = {SLEY__FILE_OP("path_stat", sley__file_op_start),
                                             .finish = stat_finish};
    if (out)
        *out = (sley_file_info){0};
    if (!out || !path)
        return sley__op_ready(-EINVAL);
    sley__file_call call = {SLEY__FILE_STAT, .fd = AT_FDCWD, .path = path, .flags = flags};
    return storing_in(out, sley__file_op_new(&cls, sizeof(stat_op), &call));
}

sley_op *sley_path_stat(const char *path, sley_file_info *out) { return stat_path(path, 0, out); }

sley_op *sley_path_lstat(const char *path, sley_file_info *out)
{
    return stat_path(path, AT_SYMLINK_NOFOLLOW, out);
}

/* ---- Changing ---- */

static sley_op *new_path_op(const sley__blocking_class *cls, sley__file_call call)
{
    if (!call.path || (call.verb == SLEY__FILE_RENAME && !call.new_path))
        return sley__op_ready(-EINVAL);
    return sley__file_op_new(cls, sizeof(sley__file_op), &call);
}

sley_op *sley_path_rename(const char *from, const char *to)
{
    static const sley__blocking_class cls = {SLEY__FILE_OP("path_rename", sley__file_op_start)};
    return new_path_op(&cls, (sley__file_call){SLEY__FILE_RENAME, .path = from, .new_path = to});
}

sley_op *sley_path_remove(const char *path)
{
    static const sley__blocking_class cls = {SLEY__FILE_OP("path_remove", sley__file_op_start)};
    return new_path_op(&cls, (sley__file_call){SLEY__FILE_REMOVE, .path = path});
}

static const sley__blocking_class make_class = {SLEY__FILE_OP("dir_make", sley__file_op_start)};

sley_op *sley_dir_make(const char *path, mode_t mode)
{
    return new_path_op(&make_class,
                       (sley__file_call){SLEY__FILE_MAKE_DIR, .path = path, .mode = mode});
}

sley_op *sley_dir_make_all(const char *path, mode_t mode)
{
    return new_path_op(&make_class,
                       (sley__file_call){SLEY__FILE_MAKE_DIRS, .path = path, .mode = mode});
}

/* ---- Listing ---- */

static ssize_t list(sley__blocking_job *job)
{
    const sley__file_call *call = &((sley__file_op *)job)->call;
    return sley__directory_list(call->data, call->path);
}

sley_op *sley_dir_list(sley_dir_entry **out, const char *path)
{
    static const sley__blocking_class cls = {SLEY__BLOCKING_OP("dir_list"), .work = list};
    if (!out)
        return sley__op_ready(-EINVAL);
    *out = NULL;
    return new_path_op(&cls, (sley__file_call){.path = path, .data = out});
}
