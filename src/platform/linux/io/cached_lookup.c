/* Finds a file without waiting, where the kernel has all that this needs in memory.
 *
 * RESOLVE_CACHED keeps a path's look-up from waiting. But a file system such as NFS or FUSE may
 * still ask its server to open or describe the file, and even to tell its own type. So the file is
 * only located, with O_PATH, and its mount is looked up among those that a helper thread has met.
 */
#include "platform/linux/io/cached_lookup.h"

#include <errno.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

/* Older headers lack these, which are from Linux 5.12 and 6.8. */
enum { OPENAT2 = 437, ONLY_CACHED = 0x20, UNIQUE_MOUNT_ID = 0x4000, MOUNT_ID_OFFSET = 0x90 };

/* Each entry is the id of a mount, which is never used again, and below it a bit for "local". A
 * mount that loses its place is only learnt again. Relaxed: an entry stands alone. */
static _Atomic uint64_t mounts[64];

/* Set once the kernel or a sandbox has shown that it lacks what this needs, or once 9p is met:
 * that asks its server for a description even when it is told not to. */
static atomic_bool unsupported;

static _Atomic uint64_t *entry_of(uint64_t mount)
{
    return &mounts[mount % (sizeof mounts / sizeof *mounts)];
}

/* Asks only what this machine knows already. Gives the file's mount, or 0. */
static uint64_t describe(int fd, struct statx *out)
{
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS | UNIQUE_MOUNT_ID,
              out) < 0)
        return 0;
    if (!(out->stx_mask & UNIQUE_MOUNT_ID)) {
        atomic_store_explicit(&unsupported, true, memory_order_relaxed);
        return 0;
    }
    uint64_t mount;
    memcpy(&mount, (char *)out + MOUNT_ID_OFFSET, sizeof mount);
    return mount;
}

int sley__open_cached(const char *path, int flags)
{
    struct {
        uint64_t flags, mode, resolve;
    } how = {(unsigned)flags, 0, ONLY_CACHED};
    return (int)syscall(OPENAT2, (long)AT_FDCWD, path, &how, sizeof how);
}

static int locate(const sley__file_call *call)
{
    bool follows = call->verb != SLEY__FILE_STAT_LINK && !(call->flags & O_NOFOLLOW);
    int fd = sley__open_cached(call->path, O_PATH | O_CLOEXEC | (follows ? 0 : O_NOFOLLOW));
    if (fd < 0 && (errno == ENOSYS || errno == EINVAL))
        atomic_store_explicit(&unsupported, true, memory_order_relaxed);
    return fd >= 0 ? fd : errno == ENOENT ? -ENOENT : -EAGAIN;
}

int sley__lookup_cached(sley__file_call *call, struct statx *out)
{
    if (atomic_load_explicit(&unsupported, memory_order_relaxed))
        return -EAGAIN;
    int fd = locate(call);
    if (fd < 0)
        return fd;
    uint64_t mount = describe(fd, out);
    (void)close(fd); /* With O_PATH, that drops none of the process's locks. */
    if (!mount)
        return -EAGAIN;
    uint64_t entry = atomic_load_explicit(entry_of(mount), memory_order_relaxed);
    call->on_new_mount = entry >> 1 != mount;
    return entry == (mount << 1 | 1) ? 0 : -EAGAIN;
}

/* overlayfs is not among them, since its layers can be anything. */
static bool is_local(uint32_t type)
{
    return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
           type == F2FS_SUPER_MAGIC || type == TMPFS_MAGIC;
}

bool sley__file_is_local(int fd)
{
    struct statx file;
    uint64_t mount =
        atomic_load_explicit(&unsupported, memory_order_relaxed) ? 0 : describe(fd, &file);
    if (!mount)
        return false;
    uint64_t entry = atomic_load_explicit(entry_of(mount), memory_order_relaxed);
    if (entry >> 1 == mount)
        return entry & 1;
    struct statfs system;
    if (fstatfs(fd, &system) < 0)
        return false;
    if (system.f_type == V9FS_MAGIC)
        atomic_store_explicit(&unsupported, true, memory_order_relaxed);
    bool local = is_local((uint32_t)system.f_type);
    atomic_store_explicit(entry_of(mount), mount << 1 | local, memory_order_relaxed);
    return local;
}

void sley__lookup_learn_mount(const sley__file_call *call)
{
    int fd = locate(call);
    if (fd >= 0) {
        (void)sley__file_is_local(fd);
        (void)close(fd);
    }
}
