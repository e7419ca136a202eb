/* The program that tests start as a child. */
#include "tool.h"

#include "scratch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char flag[] = "--tool";

const char *const *tool_command(const char *const steps[])
{
    static const char *words[64];
    size_t count = 0;
    if (emulator())
        words[count++] = emulator();
    words[count++] = own_program();
    words[count++] = flag;
    while (*steps && check(count + 1 < COUNT_OF(words)))
        words[count++] = *steps++;
    words[count] = NULL;
    return words;
}

static void put(int fd, const char *data, size_t size)
{
    for (ssize_t count; size > 0; data += count, size -= (size_t)count)
        if ((count = write(fd, data, size)) <= 0)
            exit(EXIT_FAILURE);
}

static void say(const char *text) { put(STDOUT_FILENO, text, strlen(text)); }

static void say_each(char **words, const char *before, const char *after)
{
    for (; *words; words++) {
        say(before);
        say(*words);
        say(after);
    }
}

static void leave_sleeper(void)
{
    sley_process *p;
    if (sley_process_spawn(&p, TOOL("sleep"), NULL) < 0)
        exit(EXIT_FAILURE);
    sley_process_release(p);
}

/* False if it is no step that stands alone. */
static bool take_plain_step(const char *step)
{
    static char buffer[KIB(64)];
    if (strcmp(step, "cat") == 0)
        for (ssize_t size; (size = read(STDIN_FILENO, buffer, sizeof buffer)) > 0;)
            put(STDOUT_FILENO, buffer, (size_t)size);
    else if (strcmp(step, "env") == 0)
        say_each(own_environment(), "", "\n");
    else if (strcmp(step, "yes") == 0)
        for (;;)
            say("y\n");
    else if (strcmp(step, "sleep") == 0)
        block_for(AGES);
    else if (strcmp(step, "leave-sleeper") == 0)
        leave_sleeper();
    else
        return false;
    return true;
}

static void take_step(const char *step, const char *word)
{
    static char zeros[MIB(1)];
    if (strcmp(step, "say") == 0)
        say(word);
    else if (strcmp(step, "complain") == 0)
        put(STDERR_FILENO, word, strlen(word));
    else if (strcmp(step, "show") == 0)
        say(text_of(word));
    else if (strcmp(step, "touch") == 0)
        put_text(word, "");
    else if (strcmp(step, "zeros") == 0)
        put(STDOUT_FILENO, zeros, strtoul(word, NULL, 10) % sizeof zeros);
    else
        exit(strcmp(step, "exit") == 0 ? (int)strtol(word, NULL, 10) : EXIT_FAILURE);
}

void tool_run_if_asked(int argc, char **argv)
{
    if (argc < 2 || strcmp(argv[1], flag) != 0)
        return;
    char **steps = own_arguments(argv) + 2;
    for (; *steps && strcmp(*steps, "args") != 0; steps++)
        if (!take_plain_step(*steps) && steps[1]) {
            take_step(steps[0], steps[1]);
            steps++;
        }
    if (*steps)
        say_each(steps + 1, "[", "]");
    exit(EXIT_SUCCESS);
}
