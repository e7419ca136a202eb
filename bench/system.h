/* The cases that read a file or spawn processes, for programs in C and C++. */
#ifndef BENCH_SYSTEM_H
#define BENCH_SYSTEM_H

#include "bench.h"

#include <stdalign.h>
#include <sys/resource.h>

enum { PAGE = 4096, MIB = 1 << 20, FILE_SIZE = 64 * MIB };
enum { PAGE_READS_IN = 2, MIB_READS_IN = 250, SPAWNS_IN = 1000 }; /* N is divided by these. */

#define SPAWNED_PROGRAM "/bin/true"

/* Makes a file in the page cache, in which each page begins with its offset. */
static inline const char *make_file(void)
{
    static char path[] = "/var/tmp/sley-bench-XXXXXX";
    static int64_t piece[MIB / sizeof(int64_t)];
    int fd = mkstemp(path);
    for (long offset = 0; offset < FILE_SIZE; offset += MIB) {
        for (long at = 0; at < MIB; at += PAGE)
            piece[at / 8] = offset + at;
        CHECK(write(fd, piece, MIB) == MIB);
    }
    close(fd);
    return path;
}

/* Where read number `i` goes: pages at random, and larger pieces in order. */
static inline long offset_of_read(long i, long size)
{
    return size == PAGE ? random_below(FILE_SIZE / PAGE) * PAGE : i * size % FILE_SIZE;
}

static inline int64_t *read_buffer(void)
{
    alignas(PAGE) static int64_t buffer[MIB / sizeof(int64_t)];
    return buffer;
}

static inline void check_read(long result, long size, long offset)
{
    CHECK(result == size && read_buffer()[(size - PAGE) / 8] == offset + size - PAGE);
}

static inline int64_t cpu_ns_with_children(void)
{
    struct rusage usage;
    CHECK(getrusage(RUSAGE_CHILDREN, &usage) == 0);
    int64_t us = (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * MILLION +
                 usage.ru_utime.tv_usec + usage.ru_stime.tv_usec;
    return cpu_ns() + us * 1000;
}

/* Defines the two file cases from read_pieces(path, count, size). */
#define FILE_CASES_FROM(read_pieces)                                                    \
    static double timed_reads(long count, long size)                                    \
    {                                                                                   \
        const char *path = make_file();                                                 \
        int64_t start = cpu_ns();                                                       \
        read_pieces(path, count, size);                                                 \
        double cost = average(cpu_ns() - start, count);                                 \
        unlink(path);                                                                   \
        return cost;                                                                    \
    }                                                                                   \
    static double file_read_4k(long n) { return timed_reads(n / PAGE_READS_IN, PAGE); } \
    static double file_read_1m(long n) { return timed_reads(n / MIB_READS_IN, MIB); }

/* The same, and process-spawn from spawn_children(count). */
#define SYSTEM_CASES_FROM(read_pieces, spawn_children)                 \
    FILE_CASES_FROM(read_pieces)                                       \
    static double process_spawn(long n)                                \
    {                                                                  \
        int64_t start = cpu_ns_with_children();                        \
        spawn_children(n / SPAWNS_IN);                                 \
        return average(cpu_ns_with_children() - start, n / SPAWNS_IN); \
    }

#define CASE(name, measure) \
    {                       \
        name, measure, NULL \
    }
#define FILE_CASES CASE("file-read-4k", file_read_4k), CASE("file-read-1m", file_read_1m)
#define SYSTEM_CASES FILE_CASES, CASE("process-spawn", process_spawn)

#endif
