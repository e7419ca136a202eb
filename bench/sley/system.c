/* The cases that read a file or spawn processes. */
#include "../system.h"
#include "cases.h"

typedef struct reads {
    const char *path;
    long count, size;
} reads;

static ssize_t read_all(void *arg)
{
    const reads *job = arg;
    sley_file *f;
    CHECK(sley_await(sley_file_open(&f, job->path, O_RDONLY, 0)) == 0);
    for (long i = 0; i < job->count; i++) {
        long offset = offset_of_read(i, job->size);
        check_read(sley_await(sley_file_read(f, read_buffer(), (size_t)job->size, offset)),
                   job->size, offset);
    }
    return sley_await(sley_file_close(f));
}

static void read_pieces(const char *path, long count, long size)
{
    reads job = {path, count, size};
    CHECK(sley_start(sley_task(read_all, &job)) == 0 && sley_run() >= 0);
}

static ssize_t spawn_all(void *count)
{
    for (long i = 0; i < as_number(count); i++)
        CHECK(sley_await(sley_process_run((const char *[]){SPAWNED_PROGRAM, NULL}, NULL)) == 0);
    return 0;
}

static void spawn_children(long count) { timed_task(spawn_all, count); }

SYSTEM_CASES_FROM(read_pieces, spawn_children)

const bench_case system_cases[] = {SYSTEM_CASES, {0}};
