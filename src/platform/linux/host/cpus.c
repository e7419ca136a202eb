/* Counts the CPUs that this thread can use. */
#include "platform/host/thread.h"

#include "platform/host/self.h"
#include "platform/linux/host/read_text.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CPUS = 8192, PATH_SIZE = 512, GROUPS_SIZE = 8192 };

/* The number at place `field` (0 or 1) of a control file, or 0 if there is none. */
static long long read_number(const char *folder, const char *name, int field)
{
    char path[PATH_SIZE + 32], text[64], *at = text;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    sley__read_text(path, text, sizeof text);
    long long number = 0;
    for (int i = 0; i <= field; i++)
        number = strtoll(at, &at, 10);
    return number;
}

/* The least limit, in CPUs rounded up, of a cgroup and those above it. */
static int limit_of(const char *group, bool unified)
{
    const char *root = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    char folder[PATH_SIZE];
    snprintf(folder, sizeof folder, "%s%s", root, group);
    long long least = INT_MAX;
    for (; strlen(folder) >= strlen(root); *strrchr(folder, '/') = '\0') {
        long long quota = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
        if (quota <= 0)
            continue;
        long long period = read_number(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified);
        if (period > 0 && (quota - 1) / period < least)
            least = (quota - 1) / period + 1;
    }
    return (int)least;
}

/* Tells whether "cpu" is one of the controllers that are listed before `end`. */
static bool controls_cpu(const char *line, const char *end)
{
    for (const char *at = line; at < end; at += strcspn(at, ":,") + 1)
        if (strcspn(at, ":,") == 3 && strncmp(at, "cpu", 3) == 0)
            return true;
    return false;
}

static int cgroup_limit(void)
{
    int least = INT_MAX;
    char groups[GROUPS_SIZE], *rest = groups;
    sley__read_text("/proc/self/cgroup", groups, sizeof groups);
    /* Each line is "ID:CONTROLLERS:GROUP". */
    for (const char *line; (line = strsep(&rest, "\n"));) {
        bool unified = strncmp(line, "0::", 3) == 0;
        const char *group = strchr(line, '/');
        if (!group || !(unified || controls_cpu(line, group)))
            continue;
        int limit = limit_of(group, unified);
        least = limit < least ? limit : least;
    }
    return least;
}

int sley__usable_cpus(void)
{
    cpu_set_t mask[MOST_CPUS / CPU_SETSIZE];
    int cpus = sched_getaffinity(0, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask) : 1;
    int limit = cpus > 1 ? cgroup_limit() : 1;
    return limit < cpus ? limit : cpus;
}
