/* Text that grows in memory, and the names that reports give to tasks and threads. */
#ifndef SLEY_INSPECT_TEXT_H
#define SLEY_INSPECT_TEXT_H

#include "core/task/task.h"

/* Empty when zeroed. */
typedef struct sley__text {
    char *bytes;
    size_t size, room;
    bool cut; /* Memory ran out. */
} sley__text;

__attribute__((format(printf, 2, 3))) void sley__text_add(sley__text *text, const char *format,
                                                          ...);

/* Adds a user's text with its control characters, quotes and backslashes escaped. */
void sley__text_add_escaped(sley__text *text, const char *words);

/* Adds ` "name"`. */
void sley__text_add_name(sley__text *text, const char *name);

/* Adds `thread 123 "name"`. */
void sley__text_add_thread(sley__text *text, int id);

/* Adds `kind function "name"`. `name` may be NULL. */
void sley__text_add_function(sley__text *text, const char *kind, uintptr_t function,
                             const char *name);

/* Adds `task function "name"`, or `the thread`. `name` may be NULL. */
void sley__text_add_task(sley__text *text, sley_task_fn *fn, const char *name);

/* Both free the text. The second makes a log line of each of its lines. */
void sley__text_write(sley__text *text, int fd);
void sley__text_log(sley__text *text);

#endif
