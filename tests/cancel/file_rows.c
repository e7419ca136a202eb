/* Rows for files and directories. */
#include "driver.h"

#include "support/pattern.h"
#include "support/scratch.h"
#include "support/streams.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define OLD "old text"
#define NEW "new text"
enum { SIZE = sizeof OLD - 1, LARGE = 600 << 10 };

static struct scene {
    sley_file *file, *opened;
    sley_stream *stream;
    sley_file_info info;
    sley_dir_entry *entries;
    char got[SIZE + 1];
    int fd;
} s;

#define OUT(pointer) ((__typeof__(&(pointer)))lend((void *)&(pointer), sizeof(void *)))

static void open_file(void)
{
    s = (struct scene){0};
    put_text("file", OLD);
    check_equal(sley_await(sley_file_open(&s.file, "file", O_RDWR, 0)), 0);
    s.fd = sley_file_fd(s.file);
}

static void open_cold(void)
{
    open_file();
    make_cold("file");
}

static bool exists(const char *path) { return access(path, F_OK) == 0; }

/* `text` is what the file should hold now. */
static void clear(const char *text)
{
    char now[SIZE + 1] = "";
    check_equal(sley_await(sley_file_read(s.file, now, SIZE, 0)), strlen(text));
    check(strcmp(now, text) == 0);
    check_equal(sley_await(sley_file_close(s.file)), 0);
    check_equal(sley_await(sley_file_close(s.opened)), 0);
    sley_stream_close(s.stream);
    free(s.entries);
    (void)unlink("file");
    (void)rmdir("new/inner");
    (void)remove("new");
}

MAKER(make_open, sley_file_open(OUT(s.opened), "file", O_RDONLY, 0))
MAKER(make_create, sley_file_open(OUT(s.opened), "new", O_WRONLY | O_CREAT | O_EXCL, 0600))
MAKER(make_open_stream, sley_file_open_stream(OUT(s.stream), "file", O_RDONLY, 0))
MAKER(make_empty, sley_file_open_stream(OUT(s.stream), "file", O_WRONLY | O_TRUNC, 0))
MAKER(make_close, sley_file_close(s.file))
MAKER(make_read, sley_file_read(s.file, LEND(s.got), SIZE, 0))
MAKER(make_write, sley_file_write(s.file, lend_bytes(NEW, SIZE), SIZE, 0))
MAKER(make_sync, sley_file_sync(s.file))
MAKER(make_truncate, sley_file_truncate(s.file, 0))
MAKER(make_file_stat, sley_file_stat(s.file, LEND(s.info)))
MAKER(make_stat, sley_path_stat("file", LEND(s.info)))
MAKER(make_lstat, sley_path_lstat("file", LEND(s.info)))
MAKER(make_rename, sley_path_rename("file", "new"))
MAKER(make_remove, sley_path_remove("file"))
MAKER(make_dir, sley_dir_make("new", 0700))
MAKER(make_dirs, sley_dir_make_all("new/inner", 0700))
MAKER(make_list, sley_dir_list(OUT(s.entries), "."))

static void audit_open(ssize_t result)
{
    check_equal(s.opened || s.stream, took_effect(result, 0));
    check_equal(exists("new"), result == 0 && this_row->make == make_create);
    if (s.stream && this_row->make == make_open_stream)
        check(receives(s.stream, OLD));
    clear(result == 0 && this_row->make == make_empty ? "" : OLD);
}

/* However it ends, the descriptor goes, though perhaps on another thread. */
static void audit_close(ssize_t result)
{
    (void)took_effect(result, 0);
    struct stat file, now;
    check_equal(stat("file", &file), 0);
    run_until(fstat(s.fd, &now) < 0 || now.st_ino != file.st_ino || now.st_dev != file.st_dev);
}

static void audit_read(ssize_t result)
{
    check(!took_effect(result, SIZE) || strcmp(s.got, OLD) == 0);
    clear(OLD);
}

static void open_cold_stream(void)
{
    open_cold();
    check_equal(sley_await(sley_file_open_stream(&s.stream, "file", O_RDONLY, 0)), 0);
}

MAKER(make_stream_read, sley_read_exact(s.stream, LEND(s.got), SIZE))

static void audit_stream_read(ssize_t result)
{
    check(result >= 0 || receives(s.stream, OLD));
    check_equal(read_end(s.stream), 0);
    audit_read(result);
}

/* tmpfs and procfs cannot say whether a read would wait, so their reads go to another thread. */
static void open_tmpfs_stream(void)
{
    open_file();
    int fd = memfd_create("file", MFD_CLOEXEC);
    check_equal(pwrite(fd, OLD, SIZE, 0), SIZE);
    check_equal(sley_stream_from_fd(&s.stream, fd), 0);
}

static void open_procfs_stream(void)
{
    open_file();
    check_equal(prctl(PR_SET_NAME, OLD), 0);
    check_equal(sley_await(sley_file_open_stream(&s.stream, "/proc/self/comm", O_RDONLY, 0)), 0);
}

static void audit_procfs_read(ssize_t result)
{
    check(receives(s.stream, result >= 0 ? "\n" : OLD "\n"));
    audit_read(result);
}

static void open_writing_stream(void)
{
    open_file();
    check_equal(sley_await(sley_file_open_stream(&s.stream, "file", O_WRONLY, 0)), 0);
}

MAKER(make_stream_write, sley_write(s.stream, lend_bytes(NEW, SIZE), SIZE))

static void audit_write(ssize_t result)
{
    check(!s.stream || sley_await(sley_flush(s.stream)) == 0);
    clear(took_effect(result, SIZE) ? NEW : OLD);
}

MAKER(make_large_write, sley_write(s.stream, lend_bytes(pattern_at(0), LARGE), LARGE))

static void audit_large_write(ssize_t result)
{
    check_equal(sley_await(sley_flush(s.stream)), 0);
    if (took_effect(result, LARGE) && check(holds_pattern("file", LARGE)))
        put_text("file", OLD);
    clear(OLD);
}

static void audit_truncate(ssize_t result) { clear(took_effect(result, 0) ? "" : OLD); }

static void audit_sync(ssize_t result)
{
    (void)took_effect(result, 0);
    clear(OLD);
}

static void audit_stat(ssize_t result)
{
    check_equal(s.info.size, took_effect(result, 0) ? SIZE : 0);
    clear(OLD);
}

static void audit_gone(ssize_t result)
{
    check_equal(exists("file"), !took_effect(result, 0));
    check_equal(exists("new"), result == 0 && this_row->make == make_rename);
    clear(OLD);
}

static void audit_made(ssize_t result)
{
    check_equal(exists("new"), took_effect(result, 0));
    check_equal(exists("new/inner"), result == 0 && this_row->make == make_dirs);
    clear(OLD);
}

static void audit_list(ssize_t result)
{
    check_equal(s.entries != NULL, took_effect(result, 1));
    check(!s.entries || strcmp(s.entries[0].name, "file") == 0);
    clear(OLD);
}

#define ON_FILE(make, audit) open_file, make, NULL, audit, ANY_THREAD | WORKS, 2

static const struct row rows[] = {
    ROW(sley_file_open, "", ON_FILE(make_open, audit_open)),
    ROW(sley_file_open, "_that_creates", ON_FILE(make_create, audit_open)),
    ROW(sley_file_open_stream, "", ON_FILE(make_open_stream, audit_open)),
    ROW(sley_file_open_stream, "_that_truncates", ON_FILE(make_empty, audit_open)),
    ROW(sley_file_close, "", open_file, make_close, NULL, audit_close, ANY_THREAD | STARTS | WORKS,
        2),
    ROW(sley_file_read, "", ON_FILE(make_read, audit_read)),
    ROW(sley_file_read, "_from_disk", open_cold, make_read, NULL, audit_read, ANY_THREAD | WORKS,
        8),
    ROW(sley_file_write, "", ON_FILE(make_write, audit_write)),
    ROW(sley_file_sync, "", open_file, make_sync, NULL, audit_sync, ANY_THREAD | WORKS, 8),
    ROW(sley_file_truncate, "", ON_FILE(make_truncate, audit_truncate)),
    ROW(sley_file_stat, "", ON_FILE(make_file_stat, audit_stat)),
    ROW(sley_path_stat, "", ON_FILE(make_stat, audit_stat)),
    ROW(sley_path_lstat, "", ON_FILE(make_lstat, audit_stat)),
    ROW(sley_path_rename, "", ON_FILE(make_rename, audit_gone)),
    ROW(sley_path_remove, "", ON_FILE(make_remove, audit_gone)),
    ROW(sley_dir_make, "", ON_FILE(make_dir, audit_made)),
    ROW(sley_dir_make_all, "", ON_FILE(make_dirs, audit_made)),
    ROW(sley_dir_list, "", ON_FILE(make_list, audit_list)),
    ROW(sley_read_exact, "_on_file", open_cold_stream, make_stream_read, NULL, audit_stream_read,
        EXCLUSIVE, 8),
    ROW(sley_read_exact, "_on_tmpfs", open_tmpfs_stream, make_stream_read, NULL, audit_stream_read,
        EXCLUSIVE, 4),
    ROW(sley_read_exact, "_on_procfs", open_procfs_stream, make_stream_read, NULL,
        audit_procfs_read, EXCLUSIVE, 4),
    ROW(sley_write, "_on_file", open_writing_stream, make_stream_write, NULL, audit_write, 0, 2),
    ROW(sley_write, "_large_on_file", open_writing_stream, make_large_write, NULL,
        audit_large_write, WORKS, 8),
};

RUN_ROWS(rows, scratch_enter, scratch_leave)
