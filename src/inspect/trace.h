/* Writes Chrome's trace-event JSON. Any thread may call these, and each event is on its track. */
#ifndef SLEY_INSPECT_TRACE_H
#define SLEY_INSPECT_TRACE_H

#include <sley/base.h>

#include <stdint.h>

typedef struct sley__trace_event {
    char phase;           /* 'X': a span; 'b' and 'e': a wait; 's' and 'f': an arrow. */
    const char *category; /* Needs no escaping. */
    const char *name;     /* NULL: that of `function`. */
    uintptr_t function;   /* 0: none. */
    sley_ns time, duration;
    uint64_t id; /* Pairs two events. */
} sley__trace_event;

/* Opens the file, unless this process has tried. */
void sley__trace_open(const char *path, int64_t limit);

void sley__trace_add(const sley__trace_event *event);

/* Afterwards a regular file is valid JSON. */
void sley__trace_flush(void);

void sley__trace_close(void);

#endif
