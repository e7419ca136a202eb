/* Numbered frames for tests: a 4-byte length that counts the header, a 4-byte number, and a body
 * that follows from the number. */
#ifndef SLEY_TESTS_FRAMES_H
#define SLEY_TESTS_FRAMES_H

#include "streams.h"

enum { FRAME_HEADER = 8 };

/* With no `unmatched` hook and the default limit. */
sley_demux_options frame_options(void);

void frame_header(char out[FRAME_HEADER], uint32_t seq, size_t size);
/* Gives `size`. */
size_t frame_make(char *out, uint32_t seq, size_t size);
bool frame_is(const char *frame, uint32_t seq, size_t size);
void frame_send(sley_stream *s, uint32_t seq, size_t size);

#endif
