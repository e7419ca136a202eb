/* What the fuzz targets share. */
#ifndef SLEY_TESTS_FUZZ_H
#define SLEY_TESTS_FUZZ_H

#include <sley/sley.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct input {
    const char *at;
    size_t size;
} input;

typedef void fuzz_target(input in);
fuzz_target fuzz_address, fuzz_delimiter, fuzz_dns, fuzz_frames, fuzz_http, fuzz_redis,
    fuzz_settings, fuzz_tls_host, fuzz_websocket, fuzz_websocket_url;

#define require(condition) ((condition) ? (void)0 : give_up(#condition, __FILE__, __LINE__))
_Noreturn void give_up(const char *condition, const char *file, int number);

/* These take from the front. Past the end there are zeros, and then no bytes. */
unsigned take_byte(input *in);
input take_bytes(input *in, size_t most);
/* Takes at least one byte, if any is left. The sizes follow from the whole input. */
input take_chunk(input *in);

/* A copy with `padding` zero bytes behind it and no more, so that ASan sees a read past them. The
 * caller frees it. */
void *copy_of(input in, size_t padding);

/* The input up to its first zero byte. The caller frees it. */
char *text_of(input in);

/* Runs reader(s, arg) as a task, while `in` arrives on `s`, whole or in chunks, and then ends. */
void feed(input in, bool in_chunks, sley_serve_fn *reader, void *arg);

/* How many lines were logged since the last call, and the last of them. */
size_t lines_logged(void);
const char *last_line(void);

/* Bytes that grow by being printed to. */
typedef struct transcript {
    FILE *file;
    char *bytes;
    size_t size;
} transcript;
void transcript_open(transcript *t);
input transcript_so_far(transcript *t);
/* Requires that they are the same, and frees both. */
void transcripts_agree(transcript *a, transcript *b);

#endif
