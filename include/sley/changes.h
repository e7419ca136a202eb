/* Changes to files and directories, as ops. A set of watched paths binds to a loop as a stream
 * does. */
#ifndef SLEY_CHANGES_H
#define SLEY_CHANGES_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** A set of watched paths, and the queue of their changes. */
typedef struct sley_changes sley_changes;

/** What has happened to a path. */
typedef enum sley_change_kind {
    SLEY_CHANGE_CREATED = 1,
    SLEY_CHANGE_MODIFIED,
    /** Closed after being open for writing: the time to load it again. */
    SLEY_CHANGE_WRITTEN,
    SLEY_CHANGE_ATTRIBUTES,
    SLEY_CHANGE_REMOVED,
    /** With no name, the watched path itself has moved, and is still watched. */
    SLEY_CHANGE_MOVED_FROM,
    SLEY_CHANGE_MOVED_TO,
    /** The last change of a watch: it was removed, or its file or file system has gone. */
    SLEY_CHANGE_ENDED,
    /** The kernel's queue was full and changes are missing: look at every path again. */
    SLEY_CHANGE_OVERFLOW,
} sley_change_kind;

/** One change to a watched path. */
typedef struct sley_change {
    /** What has happened. */
    sley_change_kind kind;
    /** As sley_changes_add() gave it; -1 for an overflow. */
    int watch;
    /** The same in the two halves of a rename; otherwise 0. */
    uint32_t rename;
    /** What changed is a directory. */
    bool is_dir;
    /** The entry of a watched directory that changed; empty for the watched path itself. */
    char name[256];
} sley_change;

/**
 * Makes an empty set. It does not wait, unless it would give -EMFILE while earlier closes are still
 * under way on another thread.
 *
 * Returns: 0; or a negative errno, with `*out` NULL. -EMFILE is logged with the limits to raise.
 * Thread:  any.
 */
SLEY_API int sley_changes_open(sley_changes **out);

/**
 * Watches a file, or a directory and its own entries. Changes are kept from now on, whether or not
 * an op waits. A watch follows its file: to see a file replaced, watch its directory.
 *
 * Returns: the watch's number, which is positive, and the same for a file that is watched already;
 *          or a negative errno. -ENOSPC is logged with the limit to raise.
 * Thread:  any.
 */
SLEY_API int sley_changes_add(sley_changes *c, const char *path);

/**
 * Ends a watch. Its changes so far, and then SLEY_CHANGE_ENDED, are still reported.
 *
 * Returns: 0; -EINVAL if there is no such watch.
 * Thread:  any.
 */
SLEY_API int sley_changes_remove(sley_changes *c, int watch);

/**
 * Takes the oldest change. Waits are served in the order they start.
 *
 * Yields:  0, with the change in `*out`; or a negative errno.
 * Cancel:  yields -ECANCELED and takes nothing.
 * Thread:  the set's.
 * Borrows: `out` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_changes_wait(sley_changes *c, sley_change *out);

/**
 * Closes and frees the set. Its waits yield -EBADF. It never blocks: the kernel takes milliseconds
 * to release the watches, and another thread waits for that. NULL is ignored.
 *
 * Thread:  any.
 */
SLEY_API void sley_changes_close(sley_changes *c);

SLEY_END_DECLS

#endif
