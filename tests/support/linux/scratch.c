/* A fresh, empty working directory for each test, on Linux. */
#include "support/scratch.h"

#include <ftw.h>
#include <stdio.h>

static char folder[64];
static int earlier;

int scratch_enter(void **state)
{
    (void)state;
    snprintf(folder, sizeof folder, "/tmp/sley-test-XXXXXX");
    earlier = open(".", O_PATH | O_CLOEXEC);
    return earlier >= 0 && mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

void remove_folder(const char *path)
{
    check_equal(nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS), 0);
}

int scratch_leave(void **state)
{
    (void)state;
    int status = fchdir(earlier);
    close(earlier);
    remove_folder(folder);
    return status;
}

mode_t kept_of(mode_t mode) { return mode & 07777; }

void make_cold(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    check_equal(fdatasync(fd), 0);
    check_equal(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), 0);
    close(fd);
}

void stop_reading_ahead(int fd) { check_equal(posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM), 0); }

void limit_file_size(size_t size)
{
    check_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){size, size}), 0);
}
