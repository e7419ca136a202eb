/* Permissions, times, links, temporary names and copies. */
#include "support/scratch.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define assert_yields(op, expected) assert_int_equal(sley_await(op), expected)

static struct stat status_of(const char *path)
{
    struct stat status = {0};
    check_equal(lstat(path, &status), 0);
    return status;
}

static mode_t permissions_of(const char *path) { return status_of(path).st_mode & 07777; }

static ssize_t entries_here(void)
{
    sley_dir_entry *entries;
    ssize_t count = sley_await(sley_dir_list(&entries, "."));
    free(entries);
    return count;
}

static void permissions_and_times_are_set(void **state)
{
    (void)state;
    sley_file *f;
    sley_file_info info;
    assert_yields(sley_file_open(&f, "a", O_WRONLY | O_CREAT, 0600), 0);
    assert_yields(sley_file_sync_data(f), 0);
    assert_yields(sley_file_set_mode(f, 0666), 0);
    assert_int_equal(permissions_of("a"), 0666);
    assert_yields(sley_path_set_mode("a", S_IFREG | 0640), 0);
    assert_int_equal(permissions_of("a"), kept_of(0640));
    assert_yields(sley_path_set_mode("a", 0400), 0);
    assert_int_equal(permissions_of("a"), kept_of(0400));
    assert_yields(sley_file_set_mode(f, 0600), 0);
    assert_yields(sley_file_set_times(f, SLEY_S(1000), SLEY_MS(2500)), 0);
    assert_int_equal(status_of("a").st_atim.tv_sec, 1000);
    assert_int_equal(status_of("a").st_mtim.tv_nsec, SLEY_MS(500));
    sley_ns early = HAS_POSIX ? -SLEY_MS(1250) : SLEY_MS(1250); /* Wine has no time before 1970. */
    assert_yields(sley_path_set_times("a", SLEY_KEEP_TIME, early), 0);
    assert_yields(sley_file_stat(f, &info), 0);
    if (HAS_POSIX) /* Under Wine this one has become the present time. */
        assert_int_equal(info.accessed, SLEY_S(1000));
    assert_int_equal(info.modified, early);
    assert_yields(sley_path_set_mode("missing", 0600), -ENOENT);
    assert_yields(sley_path_set_times("missing", 0, 0), -ENOENT);
    assert_yields(sley_file_close(f), 0);
}

static void hard_link_is_the_same_file_under_another_real_path(void **state)
{
    (void)state;
    char *text;
    put_text("a", "text");
    assert_yields(sley_path_link("a", "hard"), 0);
    assert_int_equal(status_of("hard").st_ino, status_of("a").st_ino);
    assert_yields(sley_path_link("a", "hard"), -EEXIST);
    assert_yields(sley_path_read_link(&text, "a"), -EINVAL);
    assert_null(text);
    assert_yields(sley_path_copy("a", "hard", 0), -EINVAL);
    assert_logged_once("the same file");
    ssize_t length = sley_await(sley_path_real(&text, "./hard"));
    assert_int_equal(length, strlen(text));
    assert_true(length > 6 && strcmp(text + length - 4, "hard") == 0 && !strstr(text, "./"));
    assert_string_equal(text_of(text), "text");
    free(text);
}

/* Windows' narrow calls would garble these names, and its plain paths end at 260 characters. */
static void paths_may_be_long_and_in_any_script(void **state)
{
    (void)state;
    char folder[800] = "", path[sizeof folder + 32], *end = folder, *real;
    while (end < folder + 700)
        end = stpcpy(end, "répertoire-каталог-目录-😀-0123456789-0123456789/");
    (void)stpcpy(stpcpy(path, folder), "naïve 😀");
    assert_yields(sley_dir_make_all(folder, 0700), 0);
    put_text("ファイル", "text");
    assert_yields(sley_path_copy("ファイル", path, 0), 4);
    sley_dir_entry *entries;
    assert_yields(sley_dir_list(&entries, folder), 1);
    assert_string_equal(entries[0].name, "naïve 😀");
    free(entries);
    assert_yields(sley_path_rename(path, "ελληνικά"), 0);
    assert_true(sley_await(sley_path_real(&real, "ελληνικά")) > 0 && strstr(real, "ελληνικά"));
    assert_string_equal(text_of(real), "text");
    free(real);
    assert_yields(sley_path_remove(folder), 0);
}

static void kind_of_a_path_decides_the_error(void **state)
{
    (void)state;
    sley_file *f;
    sley_file_info info;
    put_text("a", "text");
    assert_yields(sley_dir_make("d", 0700), 0);
    assert_yields(sley_path_stat("a/b", &info), -ENOTDIR);
    assert_yields(sley_file_open(&f, "d", O_WRONLY, 0), -EISDIR);
    assert_yields(sley_file_open(&f, "a", O_WRONLY | O_CREAT | O_EXCL, 0600), -EEXIST);
    assert_yields(sley_path_rename("a", "d"), -EISDIR);
    assert_yields(sley_path_rename("d", "a"), -ENOTDIR);
    assert_yields(sley_path_set_mode("a", 0400), 0);
    assert_yields(sley_path_remove("a"), 0);
    assert_int_equal(entries_here(), 1);
}

static void file_that_is_appended_to_can_be_cut(void **state)
{
    (void)state;
    sley_file *f;
    put_text("a", "old");
    assert_yields(sley_file_open(&f, "a", O_WRONLY | O_APPEND | O_TRUNC, 0), 0);
    assert_yields(sley_file_write(f, "one", 3, 0), 3);
    assert_yields(sley_file_truncate(f, 2), 0);
    assert_yields(sley_file_write(f, "ly", 2, 0), 2);
    assert_yields(sley_file_close(f), 0);
    assert_string_equal(text_of("a"), "only");
}

static void symbolic_links_are_made_read_and_followed(void **state)
{
    (void)state;
    char *text, *real;
    put_text("a", "text");
    assert_yields(sley_path_symlink("./a", "soft"), 0);
    assert_yields(sley_path_symlink("b", "a"), -EEXIST);
    assert_yields(sley_path_read_link(&text, "soft"), 3);
    assert_string_equal(text, "./a");
    free(text);
    ssize_t length = sley_await(sley_path_real(&real, "soft"));
    assert_int_equal(length, strlen(real));
    assert_int_equal(real[0], '/');
    assert_string_equal(real + length - 2, "/a");
    assert_string_equal(text_of(real), "text");
    free(real);
    assert_yields(sley_path_real(&real, "missing"), -ENOENT);
    assert_null(real);
}

static int make_temporaries(const char *unused)
{
    (void)unused;
    umask(0);
    check_equal(setenv("TMPDIR", ".", 1), 0);
    sley_file *f;
    char *folder, *path;
    if (!check_equal(sley_await(sley_dir_make_temp(&folder, NULL, "job-")), 12))
        return 1;
    check(strncmp(folder, "./job-", 6) == 0);
    check_equal(permissions_of(folder), kept_of(S_IFDIR | 0700));
    if (!check_equal(sley_await(sley_file_open_temp(&f, &path, folder, NULL)), 0))
        return 1;
    check(strncmp(path, folder, 12) == 0 && strlen(path) == 19);
    check_equal(permissions_of(path), kept_of(0600));
    check_equal(fcntl(sley_file_fd(f), F_GETFD), FD_CLOEXEC);
    check_equal(sley_await(sley_sequence(sley_file_write(f, "x", 1, 0), sley_file_close(f))), 0);
    check(strcmp(text_of(path), "x") == 0);
    free(path);
    free(folder);
    return 0;
}

static void temporaries_are_private_whatever_the_umask(void **state)
{
    (void)state;
    assert_child_succeeds(make_temporaries, "");
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    sley_file *f;
    char *text;
    assert_yields(sley_file_open_temp(&f, &text, ".", "../x"), -EINVAL);
    assert_yields(sley_dir_make_temp(&text, ".", "a/b"), -EINVAL);
    assert_int_equal(log_take("has a slash"), 2);
    assert_yields(sley_file_open_temp(&f, &text, "missing", "x"), -ENOENT);
    assert_true(!f && !text);
    assert_yields(sley_path_copy("a", "b", 2), -EINVAL);
    assert_logged_once("no flag but");
    assert_yields(sley_path_copy("a", NULL, 0), -EINVAL);
    assert_yields(sley_path_link("a", NULL), -EINVAL);
    assert_yields(sley_path_real(&text, NULL), -EINVAL);
    assert_yields(sley_path_set_mode(NULL, 0), -EINVAL);
    assert_yields(sley_file_set_mode(NULL, 0), -EBADF);
    assert_yields(sley_file_set_times(NULL, 0, 0), -EBADF);
}

static void copy_has_the_bytes_and_the_plain_permissions(void **state)
{
    (void)state;
    put_file("a", pattern_at(0), KIB(600));
    assert_int_equal(chmod("a", 04751), 0);
    put_text("b", "old");
    assert_yields(sley_path_copy("a", "b", SLEY_COPY_EXCLUSIVE), -EEXIST);
    assert_string_equal(text_of("b"), "old");
    assert_yields(sley_path_copy("a", "b", 0), KIB(600));
    assert_yields(sley_path_copy("b", "./c", SLEY_COPY_EXCLUSIVE), KIB(600));
    assert_true(holds_pattern("c", KIB(600)));
    assert_int_equal(permissions_of("c"), kept_of(0751));
    assert_int_equal(entries_here(), 3);
}

static void file_that_claims_to_be_empty_is_copied_whole(void **state)
{
    (void)state;
    assert_true(sley_await(sley_path_copy("/proc/self/status", "a", 0)) > 100);
    assert_memory_equal(text_of("a"), "Name:", 5);
}

static void copy_onto_itself_or_a_special_file_changes_nothing(void **state)
{
    (void)state;
    put_text("a", "text");
    assert_int_equal(link("a", "hard") | symlink("a", "soft") | mkfifo("pipe", 0600), 0);
    assert_yields(sley_path_copy("a", "./a", 0), -EINVAL);
    assert_yields(sley_path_copy("a", "hard", 0), -EINVAL);
    assert_yields(sley_path_copy("soft", "a", 0), -EINVAL);
    assert_int_equal(log_take("the same file"), 3);
    assert_yields(sley_path_copy("a", "soft", 0), -EINVAL);
    assert_yields(sley_path_copy("a", "pipe", 0), -EINVAL);
    assert_yields(sley_path_copy("pipe", "a", 0), -EINVAL);
    assert_int_equal(log_take("not a regular file"), 3);
    assert_yields(sley_path_copy(".", "a", 0), -EISDIR);
    assert_yields(sley_path_copy("a", ".", 0), -EISDIR);
    assert_yields(sley_path_copy("missing", "a", 0), -ENOENT);
    assert_string_equal(text_of("a"), "text");
    assert_int_equal(status_of("a").st_nlink, 2);
    assert_int_equal(entries_here(), 4);
}

static int copy_past_the_size_limit(const char *unused)
{
    (void)unused;
    limit_file_size(KIB(100));
    return !check_equal(sley_await(sley_path_copy("a", "b", 0)), -EFBIG);
}

static void copy_that_fails_midway_leaves_the_old_file(void **state)
{
    (void)state;
    put_file("a", pattern_at(0), KIB(600));
    put_text("b", "old");
    assert_child_succeeds(copy_past_the_size_limit, "");
    assert_string_equal(text_of("b"), "old");
    assert_int_equal(entries_here(), 2);
}

/* A lease holds the copy in its open, so the cancel is sure to find it on its thread. */
static void cancel_stops_a_copy_that_has_begun(void **state)
{
    (void)state;
    needs_the_real_world("a lease");
    put_text("a", "text");
    sley_signals *breaks;
    int holder = open("a", O_WRONLY | O_CLOEXEC);
    if (fcntl(holder, F_SETLEASE, F_WRLCK) < 0) {
        close(holder);
        skip_because("the file system has no leases");
    }
    assert_int_equal(sley_signals_create(&breaks, &(int){SIGIO}, 1), 0);
    sley_future *copying = sley_spawn(sley_path_copy("a", "b", 0));
    assert_yields(sley_signals_wait(breaks), SIGIO);
    sley_future_cancel(copying);
    assert_yields(sley_timeout(SLEY_MS(5), sley_join(copying)), -ETIMEDOUT);
    close(holder);
    assert_int_equal(join_and_release(copying), -ECANCELED);
    assert_int_equal(entries_here(), 1);
    sley_signals_destroy(breaks);
}

RUN_TESTS(scratch_test(permissions_and_times_are_set),
          scratch_test(hard_link_is_the_same_file_under_another_real_path),
          scratch_test(paths_may_be_long_and_in_any_script),
          scratch_test(kind_of_a_path_decides_the_error),
          scratch_test(file_that_is_appended_to_can_be_cut),
          scratch_test(symbolic_links_are_made_read_and_followed),

          scratch_test(temporaries_are_private_whatever_the_umask),
          scratch_test(bad_arguments_are_refused),
          scratch_test(copy_has_the_bytes_and_the_plain_permissions),
          scratch_test(file_that_claims_to_be_empty_is_copied_whole),
          scratch_test(copy_onto_itself_or_a_special_file_changes_nothing),
          scratch_test(copy_that_fails_midway_leaves_the_old_file),
          scratch_test(cancel_stops_a_copy_that_has_begun))
