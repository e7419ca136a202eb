/* Plain calls on the files of a test. */
#include "scratch.h"

#include <string.h>

void put_file(const char *path, const void *data, size_t size)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0700);
    check_equal(write(fd, data, size), size);
    close(fd);
}

void put_text(const char *path, const char *text) { put_file(path, text, strlen(text)); }

static size_t load(const char *path, char *buffer, size_t capacity)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(fd, buffer, capacity);
    close(fd);
    return check(size >= 0) ? (size_t)size : 0;
}

const char *text_of(const char *path)
{
    static char text[KIB(8) + 1];
    text[load(path, text, KIB(8))] = '\0';
    return text;
}

bool holds_pattern(const char *path, size_t size)
{
    char *data = malloc(size + 1);
    bool holds = check_equal(load(path, data, size + 1), size) && pattern_matches(data, size, 0);
    free(data);
    return holds;
}
