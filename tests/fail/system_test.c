/* Faults in pipes, files, processes, signals and watches. */
#include "support/tool.h"
#include "sweep.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static void pipes(void)
{
    sley_stream *reader, *writer;
    if (ok(sley_pipe(&reader, &writer)))
        succeeds(transfer(writer, reader, KIB(100)));
    sley_stream_close(reader);
    sley_stream_close(writer);
}

static bool adopt(sley_stream **out, int fd)
{
    if (ok(sley_stream_from_fd(out, fd)))
        return true;
    check_equal(close(fd), 0);
    return false;
}

static void adopted_pipe(void)
{
    int ends[2];
    sley_stream *reader = NULL, *writer = NULL;
    if (ok(pipe2(ends, O_CLOEXEC) < 0 ? -errno : 0) &&
        adopt(&reader, ends[0]) + adopt(&writer, ends[1]) == 2)
        succeeds(transfer(writer, reader, 200));
    sley_stream_close(reader);
    sley_stream_close(writer);
}

static void lines_on_a_terminal(void)
{
    sley_stream *master = NULL, *device = NULL;
    char line[2000];
    int fd = posix_openpt(O_RDWR | O_NOCTTY);
    if (!ok(fd < 0 || unlockpt(fd) < 0 ? -errno : 0) || !adopt(&master, fd))
        return;
    fd = open(ptsname(fd), O_RDWR | O_NOCTTY);
    if (ok(fd < 0 ? -errno : 0) && adopt(&device, fd) && ok(sley_terminal_set_raw(device, true)) &&
        gives(sley_printf(device, "%1000d\n", 7), 1001) &&
        succeeds(sley_until_signal(sley_read_line(master, line, sizeof line))))
        check(strlen(line) == 1000 && line[999] == '7');
    sley_stream_close(device);
    sley_stream_close(master);
}

static void files(void)
{
    sley_file *f = NULL;
    sley_file_info info;
    char got[100];
    if (succeeds(sley_file_open(&f, "data", O_RDWR | O_CREAT, 0600)) &&
        gives(sley_file_write(f, traffic_at(0), 200, 0), 200) &&
        succeeds(sley_file_truncate(f, 100)) && succeeds(sley_file_stat(f, &info)) &&
        check_equal(info.size, 100) && gives(sley_file_read(f, got, sizeof got, 0), sizeof got))
        check(memcmp(got, traffic_at(0), sizeof got) == 0);
    succeeds(sley_file_close(f));
}

static void paths(void)
{
    sley_dir_entry *entries = NULL;
    sley_file_info info;
    if (succeeds(sley_dir_make_all("a/b", 0700)) && succeeds(sley_path_rename("a/b", "a/c")) &&
        succeeds(sley_path_stat("a/c", &info)) && check(S_ISDIR(info.mode)) &&
        gives(sley_dir_list(&entries, "a"), 1) && check(strcmp(entries[0].name, "c") == 0))
        succeeds(sley_path_remove("a/c"));
    faulty_free(entries);
    rmdir("a/b");
    rmdir("a/c");
    rmdir("a");
}

static void temporaries_and_links(void)
{
    sley_file *f = NULL;
    char *folder = NULL, *path = NULL, *text = NULL, *real = NULL;
    if (succeeds(sley_dir_make_temp(&folder, ".", NULL)) &&
        succeeds(sley_file_open_temp(&f, &path, folder, NULL)) &&
        succeeds(sley_sequence(sley_file_set_mode(f, 0640), sley_file_set_times(f, 0, 0),
                               sley_file_sync_data(f), sley_path_set_mode(path, 0600),
                               sley_path_set_times(path, 0, 0), sley_path_link(path, "hard"),
                               sley_path_symlink("hard", "soft"))) &&
        gives(sley_path_read_link(&text, "soft"), 4) && succeeds(sley_path_real(&real, "soft")))
        check(strcmp(strrchr(real, '/') + 1, text) == 0);
    succeeds(sley_file_close(f));
    unlink("soft");
    unlink("hard");
    check(!path || unlink(path) == 0);
    check(!folder || rmdir(folder) == 0);
    char *strings[] = {folder, path, text, real};
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        faulty_free(strings[i]);
}

/* The folder can be removed only if a copy that failed has left nothing in it. */
static void copying_a_file(void)
{
    struct stat copy;
    check_equal(mkdir("copies", 0700), 0);
    ssize_t size = sley_await(sley_path_copy("/proc/version", "copies/a", SLEY_COPY_EXCLUSIVE));
    if (ok(size))
        check(stat("copies/a", &copy) == 0 && copy.st_size == size && unlink("copies/a") == 0);
    check_equal(rmdir("copies"), 0);
}

static void file_streams(void)
{
    sley_stream *out = NULL, *in = NULL, *near = NULL, *far = NULL;
    unlink("data"); /* An earlier stream may still be writing to it. */
    if (succeeds(sley_file_open_stream(&out, "data", O_WRONLY | O_CREAT, 0600)) &&
        succeeds(send_traffic(out, KIB(100))) &&
        succeeds(sley_file_open_stream(&in, "data", O_RDONLY, 0)) &&
        ok(sley_stream_pair(&near, &far)))
        succeeds(sley_all_ok(expect_traffic(far, KIB(100)),
                             sley_sequence(sley_copy(in, near), sley_stream_shutdown(near))));
    sley_stream *all[] = {out, in, near, far};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        sley_stream_close(all[i]);
}

static ssize_t make_folder(void *name) { return mkdir(name, 0700) < 0 ? -errno : 0; }

static void changes(void)
{
    sley_changes *c;
    sley_change change;
    if (ok(sley_changes_open(&c)) && ok(sley_changes_add(c, ".")) &&
        succeeds(sley_all_ok(sley_changes_wait(c, &change), sley_task(make_folder, "new"))))
        check(change.kind == SLEY_CHANGE_CREATED && strcmp(change.name, "new") == 0);
    sley_changes_close(c);
    rmdir("new");
}

/* A child inherits the real limits, and under them it may fail to load. */
static bool exits_well(ssize_t status)
{
    return is(status > 0 && in_trial() && !faults_armed() ? -ENOMEM : status, 0);
}

static void running_a_command(void)
{
    char text[8];
    sley_capture output = {.data = text, .capacity = sizeof text};
    sley_run_options options = {.input = "hello", .input_size = 5, .output = &output};
    options.process.errors.kind = SLEY_STDIO_NULL;
    if (exits_well(sley_await(sley_process_run(TOOL("cat"), &options))))
        check(strcmp(text, "hello") == 0);
    check(!has_children());
}

/* The child ends when its input does, which is after its handle is gone. */
static void abandoned_child(void)
{
    sley_process *p;
    sley_stream *input = NULL;
    sley_process_options options = {.input = {SLEY_STDIO_PIPE, 0, &input},
                                    .output = {SLEY_STDIO_FD, STDERR_FILENO, NULL},
                                    .errors.kind = SLEY_STDIO_NULL};
    if (ok(sley_process_spawn(&p, TOOL("cat"), &options))) {
        ssize_t status = sley_await(sley_timeout(0, sley_process_wait(p)));
        if (status != -ETIMEDOUT)
            exits_well(status);
    }
    sley_process_release(p);
    sley_stream_close(input);
}

static ssize_t raise_both(void *unused)
{
    (void)unused;
    return raise(SIGWINCH) | raise(SIGURG);
}

static void signals(void)
{
    sley_signals *set;
    ssize_t caught = 0;
    if (ok(sley_signals_create(&set, (int[]){SIGURG}, 1)) &&
        succeeds(sley_all_ok(sley_signal(SIGWINCH), sley_into(&caught, sley_signals_wait(set)),
                             sley_task(raise_both, NULL))))
        check_equal(caught, SIGURG);
    sley_signals_destroy(set);
    struct sigaction now;
    check(sigaction(SIGURG, NULL, &now) == 0 && now.sa_handler == SIG_DFL);
}

static void tell_events(int fd, int events, void *event)
{
    (void)fd;
    sley_event_set(event, events == POLLNVAL ? -ENOMEM : events);
}

static void watches(void)
{
    int fd = eventfd(0, EFD_CLOEXEC);
    sley_watch *w = NULL;
    sley_event event = {0};
    if (ok(fd < 0 ? -errno : 0) && gives(sley_fd_wait(fd, POLLOUT), POLLOUT) &&
        ok(sley_watch_create(&w, fd, POLLIN, tell_events, &event)) && succeeds(sley_yield()) &&
        ok(sley_watch_modify(w, POLLOUT)))
        gives(sley_event_wait(&event), POLLOUT);
    sley_watch_destroy(w);
    close(fd);
}

/* More requests in one tick than the ring has room for, going in and coming out. */
static void full_ring(void)
{
    enum { WAITS = 1100 };
    int fd = eventfd(0, EFD_CLOEXEC);
    if (!ok(fd < 0 ? -errno : 0))
        return;
    sley_op *waits[WAITS];
    for (size_t i = 0; i < WAITS; i++)
        waits[i] = sley_fd_wait(fd, POLLOUT);
    succeeds(sley_all_ok_n(waits, WAITS));
    close(fd);
}

SWEEP(SCENARIO(pipes), SCENARIO(adopted_pipe), SCENARIO(files), SCENARIO(paths),
      SCENARIO(temporaries_and_links), SCENARIO(copying_a_file), SCENARIO(file_streams),
      SCENARIO(changes), SCENARIO(running_a_command, .also = {ENOMEM}),
      SCENARIO(abandoned_child, .also = {ENOMEM}), SCENARIO(signals), SCENARIO(watches),
      SCENARIO(full_ring, .stride = 277), SCENARIO(lines_on_a_terminal))
