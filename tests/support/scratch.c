/* A fresh, empty working directory for each test, and plain calls on the files in it. */
#include "scratch.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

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

void put_file(const char *path, const void *data, size_t size)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0700);
    check_equal(write(fd, data, size), size);
    close(fd);
}

void put_text(const char *path, const char *text) { put_file(path, text, strlen(text)); }

static size_t load(const char *path, char *buffer, size_t capacity)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(fd, buffer, capacity);
    close(fd);
    return check(size >= 0) ? (size_t)size : 0;
}

const char *text_of(const char *path)
{
    static char text[KIB(8) + 1];
    text[load(path, text, KIB(8))] = '\0';
    return text;
}

bool holds_pattern(const char *path, size_t size)
{
    char *data = malloc(size + 1);
    bool holds = check_equal(load(path, data, size + 1), size) && pattern_matches(data, size, 0);
    free(data);
    return holds;
}

void make_cold(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    check_equal(fdatasync(fd), 0);
    check_equal(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), 0);
    close(fd);
}

void limit_file_size(size_t size)
{
    check_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){size, size}), 0);
}
