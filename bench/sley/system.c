/* Shapes of files, processes, signals and readiness. Paths are in the runner's scratch folder. */
#include "shapes.h"

#include <poll.h>
#include <signal.h>

static sley_file *file;
static char *buffer;

static void open_data(void)
{
    buffer = new_message();
    CHECK(sley_await(sley_file_open(&file, "data", O_RDWR, 0)) == 0);
}

static long count_piece(actor *a)
{
    CHECK(!a->turn || a->last == given.size);
    count_turn(a);
    return a->number = next_offset(a->number);
}

static sley_op *read_piece(actor *a)
{
    return sley_file_read(file, buffer, (size_t)given.size, count_piece(a));
}

static sley_op *write_piece(actor *a)
{
    return sley_file_write(file, buffer, (size_t)given.size, count_piece(a));
}

/* `number` tells whether the last op was a read. */
static sley_op *stream_piece(actor *a)
{
    static sley_stream *stream;
    if (!a->turn || (a->number && !a->last)) {
        sley_stream_close(stream);
        a->number = false;
        return sley_file_open_stream(&stream, "data", O_RDONLY, 0);
    }
    count_ops(a->number);
    a->number = true;
    return sley_read_exact(stream, buffer, (size_t)given.size);
}

static sley_op *open_and_close(actor *a)
{
    if (a->turn % 2)
        return sley_file_close(file);
    count_turn(a);
    return sley_file_open(&file, "data", O_RDONLY, 0);
}

static sley_op *stat_path(actor *a)
{
    static sley_file_info info;
    CHECK(!a->turn || info.size == FILE_SPAN);
    count_turn(a);
    return sley_path_stat("data", &info);
}

static sley_op *copy_file(actor *a)
{
    CHECK(!a->turn || a->last == given.size);
    count_turn(a);
    return sley_path_copy("message.txt", "copy", 0);
}

static sley_op *make_and_remove(actor *a)
{
    static char *path;
    if (a->turn % 3)
        return a->turn % 3 == 1 ? sley_file_close(file) : sley_path_remove(path);
    count_turn(a);
    free(path);
    return sley_file_open_temp(&file, &path, ".", NULL);
}

static sley_op *set_mode(actor *a)
{
    count_turn(a);
    return sley_path_set_mode("data", 0644);
}

static sley_op *real_path(actor *a)
{
    static char *path;
    count_turn(a);
    free(path);
    return sley_path_real(&path, "data");
}

static sley_op *list_folder(actor *a)
{
    static sley_dir_entry *entries;
    static char name[32];
    CHECK(!a->turn || a->last == given.count);
    count_ops(a->last);
    free(entries);
    snprintf(name, sizeof name, "%ld", given.count);
    return sley_dir_list(&entries, name);
}

static sley_op *await_change(actor *a)
{
    static sley_changes *changes;
    static sley_change change;
    if (!a->turn)
        CHECK(sley_changes_open(&changes) == 0 && sley_changes_add(changes, "data") > 0);
    CHECK(!a->turn || change.kind == SLEY_CHANGE_MODIFIED);
    count_turn(a);
    CHECK(pwrite(sley_file_fd(file), "x", 1, 0) == 1);
    return sley_changes_wait(changes, &change);
}

static sley_op *run_process(actor *a)
{
    static const char *const argv[] = {"/bin/true", NULL};
    CHECK(a->last == 0);
    count_turn(a);
    return sley_process_run(argv, NULL);
}

static sley_op *await_signal(actor *a)
{
    static sley_signals *signals;
    if (!a->turn)
        CHECK(sley_signals_create(&signals, (int[]){SIGUSR1}, 1) == 0);
    CHECK(!a->turn || a->last == SIGUSR1);
    count_turn(a);
    CHECK(kill(getpid(), SIGUSR1) == 0);
    return sley_signals_wait(signals);
}

static sley_op *resolve(actor *a)
{
    static sley_addr addr;
    count_turn(a);
    return sley_resolve("localhost:80", &addr, 1);
}

/* ---- Readiness: a byte goes into a pipe, is awaited, and is taken out ---- */

static int *primed_pipe(void)
{
    int *ends = zeroed(2, sizeof *ends);
    CHECK(pipe2(ends, O_NONBLOCK) == 0 && write(ends[1], "x", 1) == 1);
    return ends;
}

static void on_readable(int fd, int events, void *ends)
{
    char byte;
    CHECK(events == POLLIN && read(fd, &byte, 1) == 1 && write(((int *)ends)[1], &byte, 1) == 1);
    count_ops(1);
}

static sley_op *await_readable(actor *a)
{
    int *ends = a->in ? a->in : (a->in = primed_pipe());
    if (a->turn)
        on_readable(ends[0], (int)a->last, ends);
    return sley_fd_wait(ends[0], POLLIN);
}

static void watch(void)
{
    for (long i = 0; i < given.count; i++) {
        sley_watch *w;
        int *ends = primed_pipe();
        CHECK(sley_watch_create(&w, ends[0], POLLIN, on_readable, ends) == 0);
    }
}

const shape system_shapes[] = {
    {"file-read", .once = open_data, .one = read_piece},
    {"file-write", .once = open_data, .one = write_piece},
    {"file-stream", .once = open_data, .one = stream_piece},
    {"open", .one = open_and_close},
    {"stat", .one = stat_path},
    {"file-copy", .one = copy_file},
    {"file-temp", .one = make_and_remove},
    {"set-mode", .one = set_mode},
    {"real-path", .one = real_path},
    {"list", .one = list_folder},
    {"changes", .once = open_data, .one = await_change},
    {"process", .many = run_process},
    {"signal", .one = await_signal},
    {"resolve", .one = resolve},
    {"fd-wait", .many = await_readable},
    {"watch", .once = watch},
    {0},
};
