/* Asks the system directly for clocks and what this process holds. */
#include "support/harness.h"
#include "support/harness/parts.h"

#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* For failures after which no test result would mean anything. */
static _Noreturn void give_up(const char *what)
{
    perror(what);
    abort();
}

static sley_ns read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return SLEY_S(now.tv_sec) + now.tv_nsec;
}

sley_ns system_now(void) { return read_clock(CLOCK_MONOTONIC); }

sley_ns process_cpu_time(void)
{
    load_stop();
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

void system_sleep(sley_ns duration)
{
    struct timespec left = {.tv_sec = duration / SLEY_S(1), .tv_nsec = duration % SLEY_S(1)};
    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}

static size_t count_entries(const char *path)
{
    DIR *directory = opendir(path);
    if (!directory)
        give_up(path);
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(directory));)
        count += entry->d_name[0] != '.';
    closedir(directory);
    return count;
}

/* Without the descriptor that reads the directory. */
size_t open_descriptor_count(void)
{
    size_t simulated = simulated_kernel ? simulated_kernel->descriptor_count() : 0;
    return count_entries("/proc/self/fd") - 1 + simulated;
}

/* A thread stays listed for a while after it has been joined. */
static bool is_running(const char *stat_path)
{
    enum { FLAGS_AFTER_NAME = 7, EXITING = 4 };
    char line[256] = "";
    FILE *stat = fopen(stat_path, "re");
    const char *at = stat && fgets(line, sizeof line, stat) ? strrchr(line, ')') : NULL;
    if (stat)
        (void)fclose(stat);
    for (int i = 0; at && i < FLAGS_AFTER_NAME; i++)
        at = strchr(at + 1, ' ');
    return at && !(strtoul(at, NULL, 10) & EXITING);
}

size_t thread_count(void)
{
    glob_t threads;
    if (glob("/proc/self/task/*/stat", GLOB_NOSORT, NULL, &threads) != 0)
        give_up("/proc/self/task");
    size_t count = 0;
    for (size_t i = 0; i < threads.gl_pathc; i++)
        count += is_running(threads.gl_pathv[i]);
    globfree(&threads);
    return count;
}

static size_t status_bytes(const char *field)
{
    FILE *status = fopen("/proc/self/status", "re");
    if (!status)
        give_up("/proc/self/status");
    size_t kib = 0;
    for (char line[256]; fgets(line, sizeof line, status);)
        if (strncmp(line, field, strlen(field)) == 0)
            kib = strtoul(line + strlen(field), NULL, 10);
    (void)fclose(status);
    return kib * 1024;
}

size_t resident_bytes(void)
{
    load_stop();
    return status_bytes("VmRSS:");
}

size_t address_space_bytes(void) { return status_bytes("VmSize:"); }

int temporary_file(void) { return memfd_create("temporary", MFD_CLOEXEC); }
