/* Tells how to run this program again, also when it crashes. */
#include "platform/host/replay.h"

#include "base/ascii.h"
#include "base/compiler.h"
#include "platform/host/mutex.h"
#include "platform/host/stderr.h"
#include "platform/host/thread.h"

#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void put_quoted(FILE *out, const char *word)
{
    bool plain = *word;
    for (const char *c = word; *c; c++)
        plain &= sley__ascii_is_alnum(*c) || strchr("/._-+:,", *c);
    if (!plain)
        (void)fputc('\'', out);
    for (; *word; word++)
        (void)(*word == '\'' ? fputs("'\\''", out) : fputc(*word, out));
    if (!plain)
        (void)fputc('\'', out);
}

void sley__replay_command(char *out, size_t capacity)
{
    static const char more[] = "...";
    char *word = NULL, *line = NULL;
    size_t room = 0, size = 0, fitting = 0;
    FILE *words = fopen("/proc/self/cmdline", "re"), *text = open_memstream(&line, &size);
    while (words && text && getdelim(&word, &room, '\0', words) > 0) {
        put_quoted(text, word);
        if (fputc(' ', text) != EOF && fflush(text) == 0 && size + sizeof more <= capacity)
            fitting = size;
    }
    if (text)
        (void)fclose(text);
    if (words)
        (void)fclose(words);
    bool whole = size > 0 && fitting == size;
    (void)snprintf(out, capacity, "%.*s%s", (int)fitting - whole, line ? line : "",
                   whole ? "" : more);
    free(word);
    free(line);
}

/* ---- Crashes ---- */

static const int fatal[] = {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL};
enum { FATAL = sizeof fatal / sizeof *fatal };

static sley__host_mutex mutex;
static size_t threads_with_message;
static struct sigaction earlier[FATAL];
static bool caught[FATAL];
static sley__thread_key line_key;

__attribute__((constructor(101))) static void make_thread_key(void)
{
    sley__thread_key_create(&line_key, NULL);
}

/* A real fault comes again on return. */
static void on_fatal(int signo, siginfo_t *info, void *context)
{
    (void)context;
    const char *line = sley__thread_key_get(line_key);
    if (line)
        sley__stderr_write(line, strlen(line));
    for (size_t i = 0; i < FATAL; i++)
        if (fatal[i] == signo)
            sigaction(signo, &earlier[i], NULL);
    if (info->si_code <= 0)
        (void)raise(signo);
}

/* A handler that came later passes its signals on to this one, which must then stay. */
static void catch_fatal(size_t i, bool wanted)
{
    struct sigaction present,
        ours = {.sa_sigaction = on_fatal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    if (wanted && !caught[i])
        caught[i] = sigaction(fatal[i], &ours, &earlier[i]) == 0;
    else if (!wanted && sigaction(fatal[i], NULL, &present) == 0 &&
             present.sa_sigaction == on_fatal)
        caught[i] = sigaction(fatal[i], &earlier[i], NULL) != 0;
}

void sley__crash_message(const char *line)
{
    sley__host_lock(&mutex);
    threads_with_message +=
        (size_t)(line != NULL) - (size_t)(sley__thread_key_get(line_key) != NULL);
    (void)sley__thread_key_set(line_key, line);
    for (size_t i = 0; i < FATAL; i++)
        catch_fatal(i, threads_with_message > 0);
    sley__host_unlock(&mutex);
}
