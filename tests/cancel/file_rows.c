/* Rows for files and directories. */
#include "driver.h"

#include "support/pattern.h"
#include "support/scratch.h"
#include "support/streams.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define OLD "old text"
#define NEW "new text"
enum { LENGTH = sizeof OLD - 1, LARGE = 600 << 10 };

static struct scene {
    sley_file *file, *opened;
    sley_stream *stream;
    sley_file_info info;
    sley_dir_entry *entries;
    char *text;
    char got[LENGTH + 1];
    int fd;
    size_t descriptors_before;
} s;

#define LEND_POINTER(pointer) ((__typeof__(&(pointer)))lend((void *)&(pointer), sizeof(void *)))

static void open_file(void)
{
    s = (struct scene){.descriptors_before = open_descriptor_count()};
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
static bool remove_entry(const char *path) { return unlink(path) == 0 || rmdir(path) == 0; }

/* `text` is what the file should hold now. */
static void clear(const char *text)
{
    char now[LENGTH + 1] = "";
    check_equal(sley_await(sley_file_read(s.file, now, LENGTH, 0)), strlen(text));
    check(strcmp(now, text) == 0);
    check_equal(sley_await(sley_file_close(s.file)), 0);
    check_equal(sley_await(sley_file_close(s.opened)), 0);
    sley_stream_close(s.stream);
    free(s.entries);
    free(s.text);
    /* Windows keeps the name of a file that is open, and a stream's is closed on another thread. */
    run_until(HAS_POSIX || open_descriptor_count() <= s.descriptors_before);
    (void)chmod("file", 0600);
    (void)unlink("file");
    (void)rmdir("new/inner");
    (void)remove_entry("new");
}

MAKER(make_open, sley_file_open(LEND_POINTER(s.opened), "file", O_RDONLY, 0))
MAKER(make_update, sley_file_open(LEND_POINTER(s.opened), "file", O_RDWR, 0))
MAKER(make_create, sley_file_open(LEND_POINTER(s.opened), "new", O_WRONLY | O_CREAT | O_EXCL, 0600))
MAKER(make_open_stream, sley_file_open_stream(LEND_POINTER(s.stream), "file", O_RDONLY, 0))
MAKER(make_empty, sley_file_open_stream(LEND_POINTER(s.stream), "file", O_WRONLY | O_TRUNC, 0))
MAKER(make_close, sley_file_close(s.file))
MAKER(make_read, sley_file_read(s.file, LEND(s.got), LENGTH, 0))
MAKER(make_write, sley_file_write(s.file, lend_bytes(NEW, LENGTH), LENGTH, 0))
MAKER(make_sync, sley_file_sync(s.file))
MAKER(make_truncate, sley_file_truncate(s.file, 0))
MAKER(make_file_stat, sley_file_stat(s.file, LEND(s.info)))
MAKER(make_stat, sley_path_stat("file", LEND(s.info)))
MAKER(make_lstat, sley_path_lstat("file", LEND(s.info)))
MAKER(make_rename, sley_path_rename("file", "new"))
MAKER(make_remove, sley_path_remove("file"))
MAKER(make_dir, sley_dir_make("new", 0700))
MAKER(make_dirs, sley_dir_make_all("new/inner", 0700))
MAKER(make_list, sley_dir_list(LEND_POINTER(s.entries), "."))

static void audit_open(ssize_t result)
{
    check_equal(s.opened || s.stream, took_effect(result, 0));
    check_equal(exists("new"), result == 0 && this_row->make == make_create);
    if (s.stream && this_row->make == make_open_stream)
        check(receives(s.stream, OLD));
    clear(result == 0 && this_row->make == make_empty ? "" : OLD);
}

/* However it ends, the descriptor goes, though perhaps on another thread. So it is watched by its
 * name in /proc: a call on the descriptor itself would race with that close. */
static void audit_close(ssize_t result)
{
    (void)took_effect(result, 0);
    struct stat file, now;
    check_equal(stat("file", &file), 0);
    char name[32];
    (void)snprintf(name, sizeof name, "/proc/self/fd/%d", s.fd);
    run_until(stat(name, &now) < 0 || now.st_ino != file.st_ino || now.st_dev != file.st_dev);
}

static void audit_read(ssize_t result)
{
    check(!took_effect(result, LENGTH) || strcmp(s.got, OLD) == 0);
    clear(OLD);
}

static void open_cold_stream(void)
{
    open_cold();
    check_equal(sley_await(sley_file_open_stream(&s.stream, "file", O_RDONLY, 0)), 0);
}

MAKER(make_stream_read, sley_read_exact(s.stream, LEND(s.got), LENGTH))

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
    int fd = temporary_file();
    check_equal(pwrite(fd, OLD, LENGTH, 0), LENGTH);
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

MAKER(make_stream_write, sley_write(s.stream, lend_bytes(NEW, LENGTH), LENGTH))

static void audit_write(ssize_t result)
{
    check(!s.stream || sley_await(sley_flush(s.stream)) == 0);
    clear(took_effect(result, LENGTH) ? NEW : OLD);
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
    check_equal(s.info.size, took_effect(result, 0) ? LENGTH : 0);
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

MAKER(make_sync_data, sley_file_sync_data(s.file))
MAKER(make_file_mode, sley_file_set_mode(s.file, 0541))
MAKER(make_path_mode, sley_path_set_mode("file", 0541))
MAKER(make_file_times, sley_file_set_times(s.file, SLEY_KEEP_TIME, SLEY_S(7)))
MAKER(make_path_times, sley_path_set_times("file", SLEY_KEEP_TIME, SLEY_S(7)))
MAKER(make_link, sley_path_link("file", "new"))
MAKER(make_symlink, sley_path_symlink("file", "new"))
MAKER(make_copy, sley_path_copy("file", "new", 0))
MAKER(make_read_link, sley_path_read_link(LEND_POINTER(s.text), "new"))
MAKER(make_real, sley_path_real(LEND_POINTER(s.text), "new"))
MAKER(make_temp_file,
      sley_file_open_temp(LEND_POINTER(s.opened), LEND_POINTER(s.text), ".", "temp"))
MAKER(make_temp_dir, sley_dir_make_temp(LEND_POINTER(s.text), ".", "temp"))

static void audit_attributes(ssize_t result)
{
    struct stat now = {0};
    check_equal(stat("file", &now), 0);
    check_equal((now.st_mode & 0777) == kept_of(0541) || now.st_mtim.tv_sec == 7,
                took_effect(result, 0));
    clear(OLD);
}

static void clear_and_find_nothing_else(void)
{
    clear(OLD);
    sley_dir_entry *left;
    check_equal(sley_await(sley_dir_list(&left, ".")), 0);
    free(left);
}

static void audit_twin(ssize_t result)
{
    check_equal(exists("new"), took_effect(result, this_row->make == make_copy ? LENGTH : 0));
    check(result < 0 || strcmp(text_of("new"), OLD) == 0);
    clear_and_find_nothing_else();
}

static void open_link(void)
{
    open_file();
    check_equal(symlink("file", "new"), 0);
}

static void audit_text(ssize_t result)
{
    check_equal(s.text != NULL, took_effect(result, s.text ? strlen(s.text) : 1));
    check(!s.text || strcmp(text_of(s.text), OLD) == 0);
    clear(OLD);
}

static void audit_temp(ssize_t result)
{
    bool is_file = this_row->make == make_temp_file;
    check_equal(s.text != NULL, took_effect(result, is_file ? 0 : strlen("./tempXXXXXX")));
    check_equal(s.opened != NULL, is_file && s.text);
    check(!s.text || remove_entry(s.text));
    clear_and_find_nothing_else();
}

#define ON_FILE(make, audit) open_file, make, NULL, audit, ANY_THREAD | WORKS, 2

static const struct row rows[] = {
    ROW(sley_file_open, "", ON_FILE(make_open, audit_open)),
    ROW(sley_file_open, "_to_write", ON_FILE(make_update, audit_open)),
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
    ROW(sley_file_sync_data, "", open_file, make_sync_data, NULL, audit_sync, ANY_THREAD | WORKS,
        8),
    ROW(sley_file_set_mode, "", ON_FILE(make_file_mode, audit_attributes)),
    ROW(sley_path_set_mode, "", ON_FILE(make_path_mode, audit_attributes)),
    ROW(sley_file_set_times, "", ON_FILE(make_file_times, audit_attributes)),
    ROW(sley_path_set_times, "", ON_FILE(make_path_times, audit_attributes)),
    ROW(sley_path_link, "", ON_FILE(make_link, audit_twin)),
    ROW(sley_path_symlink, "", ON_FILE(make_symlink, audit_twin)),
    ROW(sley_path_copy, "", open_file, make_copy, NULL, audit_twin, ANY_THREAD | WORKS, 8),
    ROW(sley_path_read_link, "", open_link, make_read_link, NULL, audit_text, ANY_THREAD | WORKS,
        2),
    ROW(sley_path_real, "", open_link, make_real, NULL, audit_text, ANY_THREAD | WORKS, 2),
    ROW(sley_file_open_temp, "", ON_FILE(make_temp_file, audit_temp)),
    ROW(sley_dir_make_temp, "", ON_FILE(make_temp_dir, audit_temp)),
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
