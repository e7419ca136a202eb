/* What the system knows of this process's threads. */
#include "os/self.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int sley__thread_id(void) { return (int)syscall(SYS_gettid); }

static void read_line(int id, const char *name, char *text, int room)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/%s", id, name);
    FILE *file = fopen(path, "re");
    if (!file || !fgets(text, room, file))
        *text = '\0';
    if (file)
        fclose(file);
    text[strcspn(text, "\n")] = '\0';
}

const char *sley__thread_name(int id, char text[SLEY__THREAD_NAME_SIZE])
{
    read_line(id, "comm", text, SLEY__THREAD_NAME_SIZE);
    return text;
}

/* The kernel's own count, or 0. */
static long count_threads(int self)
{
    enum { FIELDS_AFTER_NAME = 18 };
    char line[512];
    read_line(self, "stat", line, sizeof line);
    const char *at = strrchr(line, ')');
    for (int i = 0; at && i < FIELDS_AFTER_NAME; i++)
        at = strchr(at + 1, ' ');
    return at ? strtol(at, NULL, 10) : 0;
}

/* A listing can miss a thread that starts meanwhile, so it is checked against the count. */
bool sley__thread_is_alone(int except)
{
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        return false;
    int self = sley__thread_id();
    long harmless = 0;
    for (const struct dirent *entry; (entry = readdir(threads));) {
        char name[SLEY__THREAD_NAME_SIZE];
        int id = (int)strtol(entry->d_name, NULL, 10);
        harmless += id > 0 && (id == self || id == except ||
                               strncmp(sley__thread_name(id, name), "iou-wrk-", 8) == 0);
    }
    closedir(threads);
    return harmless > 0 && harmless == count_threads(self);
}
