/* What the environment asks to be shown. It is read as the library loads. */
#ifndef SLEY_INSPECT_SETTINGS_H
#define SLEY_INSPECT_SETTINGS_H

#include <sley/base.h>

#include <stdbool.h>

typedef struct sley__settings {
    int dump_signal; /* 0: none. */
    bool debug;
    sley_ns long_turn;
    char *trace_path; /* NULL: no trace. */
    int64_t trace_limit;
} sley__settings;

/* Logs each value that it cannot use. A setuid program gets the defaults. */
sley__settings sley__settings_read(void);

#endif
