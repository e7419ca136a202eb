/* Files and directories. None of these ops makes its loop wait for a disk.
 *
 * They run on any thread, and copy their paths. A NULL path yields -EINVAL, and a NULL file -EBADF.
 * Unless an op says otherwise, cancelling it yields -ECANCELED only if it has had no effect. One
 * that the kernel has begun runs to its end, and yields its own result. */
#ifndef SLEY_FILE_H
#define SLEY_FILE_H

#include <sley/stream.h>

#include <fcntl.h>

SLEY_BEGIN_DECLS

/** An open file. Any number of ops, on any threads, may use it at once. */
typedef struct sley_file sley_file;

/**
 * Opens `path` with the `flags` of open(2), such as `O_WRONLY | O_CREAT | O_TRUNC`. A file that it
 * creates gets `mode`, less the umask. The descriptor is close-on-exec.
 *
 * Yields:  0, with the file in `*out`. Otherwise a negative errno, with `*out` NULL: -ESPIPE,
 *          logged, for a pipe or a terminal.
 * Cancel:  yields -ECANCELED and leaves nothing open. With O_CREAT, O_TRUNC or O_TMPFILE, an open
 *          that has begun yields its own result.
 * Borrows: `out` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_file_open(sley_file **out, const char *path, int flags,
                                          mode_t mode);

/**
 * As sley_file_open(), but gives a stream that reads or writes the file from its start, or with
 * O_APPEND at its end. A failed write breaks the stream, and is logged if no op is waiting on it.
 */
SLEY_API SLEY_USE sley_op *sley_file_open_stream(sley_stream **out, const char *path, int flags,
                                                 mode_t mode);

/**
 * Makes a file for reading and writing that only this user can open (mode 0600). Its name is
 * `prefix` and six random characters, and was not taken. A NULL `folder` means $TMPDIR, or else
 * /tmp; a NULL `prefix` means none. The file stays until the caller removes or renames it.
 *
 * Yields:  0, with the file in `*out` and its path in `*path`, for free(). Otherwise a negative
 *          errno, with both NULL and no file made: -EINVAL, logged, if `prefix` has a slash.
 * Borrows: `out` and `path` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_file_open_temp(sley_file **out, char **path, const char *folder,
                                               const char *prefix);

/**
 * Closes and frees the file, even if this op is cancelled, discarded or NULL. No op may be made for
 * it afterwards. Ops that have started go on, and the last of them closes it; others yield -EBADF.
 *
 * Yields:  0, also for NULL; or the error of an earlier write, which network file systems report
 *          here. Where this op cannot yield that, it is logged.
 * Cancel:  no effect. It starts in a cancelled task too.
 */
SLEY_API SLEY_USE sley_op *sley_file_close(sley_file *f);

/**
 * Reads `n` bytes at `offset` into `buf`. What the page cache holds is read at once.
 *
 * Yields:  the count, which is less than `n` only at the end of the file; -EINVAL for a negative
 *          offset; otherwise a negative errno.
 * Borrows: `buf` until the op ends. After a failure its contents are unspecified.
 */
SLEY_API SLEY_USE sley_op *sley_file_read(sley_file *f, void *buf, size_t n, int64_t offset);

/**
 * Writes all `n` bytes at `offset`, or at the end of a file that was opened with O_APPEND.
 *
 * Yields:  `n`; -EINVAL for a negative offset; or a negative errno such as -ENOSPC or -EFBIG, and
 *          then a part may have been written. It raises no SIGXFSZ.
 * Borrows: `buf` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_file_write(sley_file *f, const void *buf, size_t n, int64_t offset);

/**
 * Waits until the writes that have ended are on the disk. For a directory, its entries.
 *
 * Yields:  0, or a negative errno, which may be that of an earlier write.
 */
SLEY_API SLEY_USE sley_op *sley_file_sync(sley_file *f);

/** As sley_file_sync(), but waits only for what reading the data back needs, so not for times. */
SLEY_API SLEY_USE sley_op *sley_file_sync_data(sley_file *f);

/**
 * Cuts the file to `size` bytes, or extends it with zeros.
 *
 * Yields:  0, or a negative errno.
 */
SLEY_API SLEY_USE sley_op *sley_file_truncate(sley_file *f, int64_t size);

/** Returns: the descriptor, for calls such as mmap and flock. Do not close it. */
SLEY_API int sley_file_fd(const sley_file *f);

/** What stat() knows of a file. */
typedef struct sley_file_info {
    /** In bytes. */
    uint64_t size;
    /** On the clock of sley_wall_now(). */
    sley_ns modified;
    /** The type and the permissions, for S_ISDIR() and its kin. */
    mode_t mode;
    /** How many names it has. */
    uint32_t links;
    /** Its owner. */
    uid_t user;
    /** Its group. */
    gid_t group;
    /** Together they identify the file. */
    uint64_t device, inode;
    /** When it was last read, as far as the file system keeps track. */
    sley_ns accessed;
    uint64_t reserved[3];
} sley_file_info;

/**
 * Describe an open file; what `path` leads to; or, with lstat, a symbolic link itself.
 *
 * Yields:  0, or a negative errno with `*out` zeroed.
 * Borrows: `out` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_file_stat(sley_file *f, sley_file_info *out);
SLEY_API SLEY_USE sley_op *sley_path_stat(const char *path, sley_file_info *out);
SLEY_API SLEY_USE sley_op *sley_path_lstat(const char *path, sley_file_info *out);

/**
 * Set the permissions of an open file, or of what `path` leads to. The umask does not apply, and
 * the type in a mode from sley_file_info is ignored.
 *
 * Yields:  0, or a negative errno.
 */
SLEY_API SLEY_USE sley_op *sley_file_set_mode(sley_file *f, mode_t mode);
SLEY_API SLEY_USE sley_op *sley_path_set_mode(const char *path, mode_t mode);

/** In place of a file's time: leaves that time as it is. */
#define SLEY_KEEP_TIME INT64_MIN

/**
 * Set when an open file, or what `path` leads to, was last read and last written. The times are on
 * the clock of sley_wall_now(), and the file system rounds them to what it can store.
 *
 * Yields:  0, or a negative errno.
 */
SLEY_API SLEY_USE sley_op *sley_file_set_times(sley_file *f, sley_ns accessed, sley_ns modified);
SLEY_API SLEY_USE sley_op *sley_path_set_times(const char *path, sley_ns accessed,
                                               sley_ns modified);

/**
 * Make `path` a hard link to the file `target`, or a symbolic link that holds the text `target`.
 * A relative text is followed from the link's own directory.
 *
 * Yields:  0, or a negative errno: -EEXIST if `path` is taken.
 */
SLEY_API SLEY_USE sley_op *sley_path_link(const char *target, const char *path);
SLEY_API SLEY_USE sley_op *sley_path_symlink(const char *target, const char *path);

/**
 * Reads the text of the symbolic link `path`.
 *
 * Yields:  its length, with the string in `*out`, for free(). Otherwise a negative errno, with
 *          `*out` NULL: -EINVAL if `path` is no symbolic link.
 * Borrows: `out` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_path_read_link(char **out, const char *path);

/**
 * Finds the absolute path, with no symbolic link, `.` or `..` in it, of what `path` leads to.
 *
 * Yields:  its length, with the string in `*out`, for free(); or a negative errno, with `*out`
 * NULL. Borrows: `out` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_path_real(char **out, const char *path);

/** A flag of sley_path_copy(): yield -EEXIST rather than replace a file. */
enum { SLEY_COPY_EXCLUSIVE = 1 };

/**
 * Copies the bytes and the permissions (0777 at most) of the regular file that `from` leads to.
 * The copy is written under a temporary name in the directory of `to`, synced, and then renamed.
 * So `to` is as it was or the whole copy, even after a crash. `flags` is 0 or SLEY_COPY_EXCLUSIVE.
 *
 * Yields:  the number of bytes. Otherwise a negative errno, with nothing changed: -EISDIR if either
 *          is a directory; -EINVAL, logged, if the two are one file, or if either is something
 *          else than a regular file, as a symbolic link at `to` is.
 * Cancel:  stops within 8 MiB, removes the temporary file and yields -ECANCELED. Once the rename
 *          has begun, it yields its own result.
 */
SLEY_API SLEY_USE sley_op *sley_path_copy(const char *from, const char *to, unsigned flags);

/**
 * Renames `from`, in one step that replaces whatever was at `to`.
 *
 * Yields:  0, or a negative errno: -EXDEV if the two are on different file systems.
 */
SLEY_API SLEY_USE sley_op *sley_path_rename(const char *from, const char *to);

/**
 * Removes a file, a symbolic link or an empty directory.
 *
 * Yields:  0, or a negative errno.
 */
SLEY_API SLEY_USE sley_op *sley_path_remove(const char *path);

/**
 * Makes a directory with `mode`, less the umask.
 *
 * Yields:  0, or a negative errno such as -EEXIST.
 */
SLEY_API SLEY_USE sley_op *sley_dir_make(const char *path, mode_t mode);

/** As sley_dir_make(), but makes missing parents too, and accepts a directory that is there. */
SLEY_API SLEY_USE sley_op *sley_dir_make_all(const char *path, mode_t mode);

/**
 * Makes a directory that only this user can enter (mode 0700), named as by sley_file_open_temp().
 *
 * Yields:  the length of its path, which is in `*path`, for free(); or a negative errno, with
 *          `*path` NULL.
 * Borrows: `path` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_dir_make_temp(char **path, const char *folder, const char *prefix);

/** One name in a directory. */
typedef struct sley_dir_entry {
    /** Without its directory. */
    const char *name;
    /** S_IFREG, S_IFDIR, S_IFLNK or another of the types in a mode. */
    mode_t type;
} sley_dir_entry;

/**
 * Lists a directory, without `.` and `..`, in the order of strcmp().
 *
 * Yields:  the number of entries. `*out` is their array, ended by a NULL name, and one free()
 *          releases it with its names. Otherwise a negative errno, with `*out` NULL.
 * Borrows: `out` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_dir_list(sley_dir_entry **out, const char *path);

SLEY_END_DECLS

#endif
