/* Ops that describe, rename, link, remove, make and list the entries of directories. */
#include "io/fs/file.h"

/* ---- Describing ---- */

typedef struct stat_op {
    sley__open_file_op base; /* For a path, its file is not used. */
    sley_file_info *out;
    sley_file_info found; /* At exit, `out` may be gone before the call has ended. */
} stat_op;

static ssize_t stat_finish(sley__blocking_job *job, ssize_t result)
{
    const stat_op *self = (stat_op *)job;
    if (result == 0)
        *self->out = self->found;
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
    static const sley__blocking_class cls = {
        SLEY__OPEN_FILE_OP("file_stat", sley__open_file_op_start_cached), .finish = stat_finish};
    if (out)
        *out = (sley_file_info){0};
    if (!out || !f)
        return sley__op_ready(out ? -EBADF : -EINVAL);
    return storing_in(out, sley__open_file_op_new(&cls, sizeof(stat_op), f, SLEY__FILE_STAT));
}

static sley_op *stat_path(sley__file_verb verb, const char *path, sley_file_info *out)
{
    static const sley__blocking_class cls = {
        SLEY__BLOCKING_OP_WITH("path_stat", sley__file_op_start_cached), .work = sley__file_op_work,
        .finish = stat_finish};
    if (out)
        *out = (sley_file_info){0};
    if (!out || !path)
        return sley__op_ready(-EINVAL);
    sley__file_call call = {verb, .path = path};
    return storing_in(out, sley__file_op_new(&cls, sizeof(stat_op), &call));
}

sley_op *sley_path_stat(const char *path, sley_file_info *out)
{
    return stat_path(SLEY__FILE_STAT, path, out);
}

sley_op *sley_path_lstat(const char *path, sley_file_info *out)
{
    return stat_path(SLEY__FILE_STAT_LINK, path, out);
}

/* ---- Changing ---- */

static sley_op *new_path_op(const sley__blocking_class *cls, sley__file_call call)
{
    if (!call.path)
        return sley__op_ready(-EINVAL);
    return sley__file_op_new(cls, sizeof(sley__file_op), &call);
}

static sley_op *new_two_path_op(const sley__blocking_class *cls, sley__file_verb verb,
                                const char *path, const char *new_path)
{
    if (!new_path)
        return sley__op_ready(-EINVAL);
    return new_path_op(cls, (sley__file_call){verb, .path = path, .new_path = new_path});
}

sley_op *sley_path_rename(const char *from, const char *to)
{
    static const sley__blocking_class cls = {SLEY__FILE_OP("path_rename")};
    return new_two_path_op(&cls, SLEY__FILE_RENAME, from, to);
}

sley_op *sley_path_link(const char *target, const char *path)
{
    static const sley__blocking_class cls = {SLEY__FILE_OP("path_link")};
    return new_two_path_op(&cls, SLEY__FILE_LINK, target, path);
}

sley_op *sley_path_symlink(const char *target, const char *path)
{
    static const sley__blocking_class cls = {SLEY__FILE_OP("path_symlink")};
    return new_two_path_op(&cls, SLEY__FILE_SYMLINK, target, path);
}

sley_op *sley_path_remove(const char *path)
{
    static const sley__blocking_class cls = {SLEY__FILE_OP("path_remove")};
    return new_path_op(&cls, (sley__file_call){SLEY__FILE_REMOVE, .path = path});
}

static const sley__blocking_class make_class = {SLEY__FILE_OP("dir_make")};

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

/* ---- Ops that give a path ---- */

typedef struct text_op {
    sley__file_op base;
    char **out;
    char *found; /* As in a stat_op. */
} text_op;

static ssize_t text_finish(sley__blocking_job *job, ssize_t result)
{
    const text_op *self = (text_op *)job;
    if (result >= 0)
        *self->out = self->found;
    return result;
}

static sley_op *new_text_op(const sley__blocking_class *cls, char **out, bool valid,
                            sley__file_call call)
{
    if (out)
        *out = NULL;
    if (!out || !valid)
        return sley__op_ready(-EINVAL);
    text_op *self = sley__file_op_new(cls, sizeof *self, &call);
    if (self) {
        self->base.call.data = (void *)&self->found;
        self->out = out;
    }
    return (sley_op *)self;
}

sley_op *sley_path_read_link(char **out, const char *path)
{
    static const sley__blocking_class cls = {SLEY__FILE_OP("path_read_link"),
                                             .finish = text_finish};
    return new_text_op(&cls, out, path != NULL,
                       (sley__file_call){SLEY__FILE_READ_LINK, .path = path});
}

sley_op *sley_path_real(char **out, const char *path)
{
    static const sley__blocking_class cls = {SLEY__FILE_OP("path_real"), .finish = text_finish};
    return new_text_op(&cls, out, path != NULL,
                       (sley__file_call){SLEY__FILE_REAL_PATH, .path = path});
}

sley_op *sley_dir_make_temp(char **path, const char *folder, const char *prefix)
{
    static const sley__blocking_class cls = {SLEY__FILE_OP("dir_make_temp"), .finish = text_finish};
    sley__file_call call = {SLEY__FILE_MAKE_TEMP_DIR, .path = folder,
                            .new_path = prefix ? prefix : ""};
    return new_text_op(&cls, path, sley__temp_prefix_is_valid(prefix), call);
}

/* ---- Listing ---- */

typedef struct list_op {
    sley__file_op base;
    sley_dir_entry **out;
    sley_dir_entry *found; /* As in a stat_op. */
} list_op;

static ssize_t list_finish(sley__blocking_job *job, ssize_t result)
{
    const list_op *self = (list_op *)job;
    if (result >= 0)
        *self->out = self->found;
    return result;
}

sley_op *sley_dir_list(sley_dir_entry **out, const char *path)
{
    static const sley__blocking_class cls = {SLEY__FILE_OP("dir_list"), .finish = list_finish};
    if (out)
        *out = NULL;
    if (!out || !path)
        return sley__op_ready(-EINVAL);
    list_op *self =
        sley__file_op_new(&cls, sizeof *self, &(sley__file_call){SLEY__FILE_LIST, .path = path});
    if (self) {
        self->base.call.data = (void *)&self->found;
        self->out = out;
    }
    return (sley_op *)self;
}
