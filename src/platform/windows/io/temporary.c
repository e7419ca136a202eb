/* Makes files and directories under new random names. */
#include "platform/windows/host/text.h"
#include "platform/windows/io/file.h"

#include <stdio.h>
#include <stdlib.h>

enum { RANDOM_LETTERS = 6, MOST_TRIES = 100 };

/* The C runtime declares it only for those who define _CRT_RAND_S before any of its headers. */
__declspec(dllimport) errno_t rand_s(unsigned *value);

/* Windows does not tell names apart by their case. */
static void draw_letters(char *name)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz0123456789";
    unsigned value = 0;
    (void)rand_s(&value);
    for (int i = 0; i < RANDOM_LETTERS; i++, value /= sizeof letters - 1)
        name[i] = letters[value % (sizeof letters - 1)];
}

static ssize_t make(sley__file_verb verb, const char *path)
{
    if (verb == SLEY__FILE_OPEN_TEMP)
        return sley__file_do(SLEY__FILE_OPEN, .path = path, .flags = O_RDWR | O_CREAT | O_EXCL,
                             .mode = 0600);
    ssize_t status = sley__file_do(SLEY__FILE_MAKE_DIR, .path = path, .mode = 0700);
    return status < 0 ? status : (ssize_t)strlen(path);
}

/* An empty folder is the working directory. */
static ssize_t make_in(const sley__file_call *call, const char *folder)
{
    size_t length = strlen(folder), size = length + strlen(call->new_path) + RANDOM_LETTERS + 2;
    bool has_slash = length == 0 || strchr(sley__path_separators, folder[length - 1]);
    char *path = calloc(1, size);
    if (!path)
        return -ENOMEM;
    char *letters =
        path + snprintf(path, size, "%s%s%s", folder, has_slash ? "" : "/", call->new_path);
    ssize_t result = -EEXIST;
    for (int tries = 0; tries < MOST_TRIES && result == -EEXIST; tries++) {
        draw_letters(letters);
        result = make(call->verb, path);
    }
    if (result < 0)
        free(path);
    else
        *(char **)call->data = path;
    return result;
}

ssize_t sley__make_temporary(const sley__file_call *call)
{
    if (call->path)
        return make_in(call, call->path);
    wchar_t wide[MAX_PATH + 1];
    char folder[3 * ARRAYSIZE(wide)];
    DWORD length = GetEnvironmentVariableW(L"TMPDIR", wide, ARRAYSIZE(wide));
    if (length == 0)
        length = GetTempPathW(ARRAYSIZE(wide), wide);
    if (length == 0 || length >= ARRAYSIZE(wide))
        return length == 0 ? sley__last_error() : -ENAMETOOLONG;
    int status = sley__narrow_into(folder, sizeof folder, wide, length);
    return status < 0 ? status : make_in(call, folder);
}
