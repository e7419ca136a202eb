/* Tells how to run this program again, also when it crashes. */
#include "platform/host/replay.h"

#include "platform/host/mutex.h"
#include "platform/host/stderr.h"
#include "platform/host/thread.h"
#include "platform/windows/host/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

/* Windows keeps the line as it was typed, quotes and all. */
void sley__replay_command(char *out, size_t capacity)
{
    static const char more[] = "...";
    const wchar_t *wide = GetCommandLineW();
    char *line = NULL;
    int length = sley__narrow(&line, wide, wcslen(wide));
    bool whole = length >= 0 && (size_t)length + sizeof more < capacity;
    size_t fitting = whole ? (size_t)length : 0;
    for (size_t i = 0; line && !whole && i + sizeof more < capacity; i++)
        if (line[i] == ' ')
            fitting = i + 1;
    (void)snprintf(out, capacity, "%.*s%s", (int)fitting, line ? line : "", whole ? "" : more);
    free(line);
}

/* ---- Crashes ---- */

static sley__host_mutex mutex;
static size_t threads_with_message;
static LPTOP_LEVEL_EXCEPTION_FILTER earlier_filter;
static void (*earlier_on_abort)(int signo);
static bool filtering, catching_abort;
static sley__thread_key line_key;

__attribute__((constructor(101))) static void make_thread_key(void)
{
    sley__thread_key_create(&line_key, NULL);
}

static void write_line(void)
{
    const char *line = sley__thread_key_get(line_key);
    if (line)
        sley__stderr_write(line, strlen(line));
}

static LONG WINAPI on_fault(EXCEPTION_POINTERS *fault)
{
    write_line();
    return earlier_filter ? earlier_filter(fault) : EXCEPTION_CONTINUE_SEARCH;
}

static void on_abort(int signo)
{
    write_line();
    (void)signal(signo, earlier_on_abort);
    (void)raise(signo);
}

/* A handler that came later passes crashes on to these, which must then stay. */
static void catch_crashes(bool wanted)
{
    if (wanted && !filtering) {
        earlier_filter = SetUnhandledExceptionFilter(on_fault);
        filtering = true;
    } else if (!wanted && filtering) {
        LPTOP_LEVEL_EXCEPTION_FILTER present = SetUnhandledExceptionFilter(earlier_filter);
        if ((filtering = present != on_fault))
            SetUnhandledExceptionFilter(present);
    }
    if (wanted && !catching_abort) {
        earlier_on_abort = signal(SIGABRT, on_abort);
        catching_abort = true;
    } else if (!wanted && catching_abort) {
        void (*present)(int signo) = signal(SIGABRT, earlier_on_abort);
        if ((catching_abort = present != on_abort))
            (void)signal(SIGABRT, present);
    }
}

void sley__crash_message(const char *line)
{
    sley__host_lock(&mutex);
    threads_with_message +=
        (size_t)(line != NULL) - (size_t)(sley__thread_key_get(line_key) != NULL);
    (void)sley__thread_key_set(line_key, line);
    catch_crashes(threads_with_message > 0);
    sley__host_unlock(&mutex);
}
