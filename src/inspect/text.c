/* Text that grows in memory, and the names that reports give to tasks and threads. */
#include "inspect/text.h"

#include "platform/host/symbols.h"
#include "platform/io/pipe.h"
#include "platform/io/threads.h"

#include <sley/library.h>

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_OF_A_NAME = 200 };

void sley__text_add(sley__text *text, const char *format, ...)
{
    while (!text->cut) {
        size_t left = text->room - text->size;
        va_list args;
        va_start(args, format);
        int size = vsnprintf(left ? text->bytes + text->size : NULL, left, format, args);
        va_end(args);
        if (size >= 0 && (size_t)size < left) {
            text->size += (size_t)size;
            return;
        }
        size_t room = 2 * text->room + (size_t)size + 64;
        char *bytes = size < 0 ? NULL : realloc(text->bytes, room);
        text->cut = !bytes;
        if (bytes) {
            text->bytes = bytes;
            text->room = room;
        }
    }
}

void sley__text_add_escaped(sley__text *text, const char *words)
{
    const unsigned char *c = (const unsigned char *)words;
    /* It is cut between characters of UTF-8. */
    for (size_t n = 0; *c && (n < MOST_OF_A_NAME || (*c & 0xc0) == 0x80); c++, n++) {
        if (*c < ' ' || *c == 0x7f)
            sley__text_add(text, "\\x%02x", *c);
        else
            sley__text_add(text, *c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
    }
    if (*c)
        sley__text_add(text, "...");
}

void sley__text_add_name(sley__text *text, const char *name)
{
    sley__text_add(text, " \"");
    sley__text_add_escaped(text, name);
    sley__text_add(text, "\"");
}

void sley__text_add_thread(sley__text *text, int id)
{
    char name[SLEY__THREAD_NAME_SIZE];
    sley__text_add(text, "thread %d", id);
    sley__text_add_name(text, sley__tls.io->threads->name(id, name));
}

void sley__text_add_function(sley__text *text, const char *kind, uintptr_t function,
                             const char *name)
{
    char symbol[SLEY__SYMBOL_SIZE];
    sley__text_add(text, "%s %s", kind, sley__function_name(function, symbol));
    if (name)
        sley__text_add_name(text, name);
}

void sley__text_add_task(sley__text *text, sley_task_fn *fn, const char *name)
{
    if (fn)
        sley__text_add_function(text, "task", (uintptr_t)fn, name);
    else
        sley__text_add(text, "the thread");
}

static void finish(sley__text *text)
{
    if (text->cut)
        sley_log("a report was cut short, since there is no memory for it");
    free(text->bytes);
    *text = (sley__text){0};
}

void sley__text_write(sley__text *text, int fd)
{
    int error = sley__write_whole(fd, text->bytes, text->size);
    if (error)
        sley_log("cannot write a dump to descriptor %d: %s", fd, strerror(-error));
    finish(text);
}

void sley__text_log(sley__text *text)
{
    for (size_t at = 0; at < text->size;) {
        const char *line = text->bytes + at, *end = memchr(line, '\n', text->size - at);
        size_t size = end ? (size_t)(end - line) : text->size - at;
        sley_log("%.*s", (int)size, line);
        at += size + 1;
    }
    finish(text);
}
