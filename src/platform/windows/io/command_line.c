/* Builds the two texts that Windows starts a program with: its command line and its environment. */
#include "platform/windows/io/command_line.h"

#include "platform/windows/host/handle.h"
#include "platform/windows/host/text.h"

#include <stdlib.h>
#include <wchar.h>

enum { LONGEST_LINE = 32766 };

/* ---- The command line ---- */

/* Backslashes are plain, except before a quote: there each pair stands for one, and an odd one
 * makes the quote plain. Wildcards are quoted too, because some C runtimes expand them. */
static char *add_argument(char *at, const char *argument)
{
    bool quotes = *argument == '\0' || strpbrk(argument, " \t\n\v\"*?");
    if (quotes)
        *at++ = '"';
    for (size_t backslashes = 0;; argument++) {
        if (*argument == '"' || (*argument == '\0' && quotes)) {
            size_t more = backslashes + (*argument == '"');
            at = (char *)memset(at, '\\', more) + more;
        }
        if (*argument == '\0')
            break;
        backslashes = *argument == '\\' ? backslashes + 1 : 0;
        *at++ = *argument;
    }
    if (quotes)
        *at++ = '"';
    return at;
}

int sley__command_line(wchar_t **out, const char *const argv[])
{
    size_t room = 1;
    for (const char *const *argument = argv; *argument; argument++)
        room += 2 * strlen(*argument) + sizeof "\"\"";
    char *line = malloc(room), *at = line;
    if (!line)
        return -ENOMEM;
    /* The program's name is split by other rules, but has no quote or final backslash to show it.
     */
    for (const char *const *argument = argv; *argument; argument++) {
        if (argument != argv)
            *at++ = ' ';
        at = add_argument(at, *argument);
    }
    *at = '\0';
    wchar_t *wide;
    int length = sley__widen(&wide, line);
    free(line);
    if (length > LONGEST_LINE) {
        free(wide);
        return -E2BIG;
    }
    if (length >= 0)
        *out = wide;
    return length < 0 ? length : 0;
}

/* ---- The environment ---- */

/* A name may begin with "=", as those of the drives' working directories do. */
static int name_length(const wchar_t *entry) { return 1 + (int)wcscspn(entry + 1, L"="); }

/* Windows wants the entries in the order of their names, whatever the case. */
static int by_name(const void *first, const void *second)
{
    const wchar_t *a = *(wchar_t *const *)first, *b = *(wchar_t *const *)second;
    return CompareStringOrdinal(a, name_length(a), b, name_length(b), TRUE) - CSTR_EQUAL;
}

/* Without this variable a program cannot load Winsock's providers, among other things. */
static size_t add_system_root(wchar_t *entries[], size_t count, wchar_t entry[MAX_PATH])
{
    static const wchar_t name[] = L"SystemRoot=";
    enum { LENGTH = ARRAYSIZE(name) - 1 };
    entries[count] = wmemcpy(entry, name, LENGTH + 1);
    for (size_t i = 0; i < count; i++)
        if (by_name((void *)&entries[i], (void *)&entries[count]) == 0)
            return count;
    UINT length = GetSystemWindowsDirectoryW(entry + LENGTH, MAX_PATH - LENGTH);
    return count + (length != 0 && length < MAX_PATH - LENGTH);
}

/* `entries` has room for one more. */
static int join(wchar_t **out, wchar_t *entries[], size_t count)
{
    wchar_t system_root[MAX_PATH];
    count = add_system_root(entries, count, system_root);
    qsort((void *)entries, count, sizeof *entries, by_name);
    size_t room = 2;
    for (size_t i = 0; i < count; i++)
        room += wcslen(entries[i]) + 1;
    wchar_t *at = calloc(room, sizeof *at);
    if (!at)
        return -ENOMEM;
    *out = at;
    for (size_t i = 0; i < count; at += wcslen(entries[i++]) + 1)
        wmemcpy(at, entries[i], wcslen(entries[i]));
    return 0;
}

int sley__environment_block(wchar_t **out, const char *const env[])
{
    size_t count = 0;
    while (env[count])
        count++;
    /* The first part owns the strings, and the second is sorted. */
    wchar_t **entries = (wchar_t **)calloc(2 * count + 1, sizeof *entries);
    if (!entries)
        return -ENOMEM;
    int status = 0;
    for (size_t i = 0; i < count && status >= 0; i++) {
        status = sley__widen(&entries[i], env[i]);
        entries[count + i] = entries[i];
    }
    if (status >= 0)
        status = join(out, entries + count, count);
    for (size_t i = 0; i < count; i++)
        free(entries[i]);
    free((void *)entries);
    return status;
}
