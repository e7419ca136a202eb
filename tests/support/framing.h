/* A layer for tests. After an exchange of greetings it sends masked frames, then a closing one.
 *
 * A frame is a type, a size of two bytes with the high one first, and that many bytes. */
#ifndef SLEY_TESTS_FRAMING_H
#define SLEY_TESTS_FRAMING_H

#include "harness.h"

enum frame_type {
    FRAME_HELLO = 'H',
    FRAME_DATA = 'D',
    FRAME_ZEROS = 'Z', /* No body: its size counts KiB of zeros. */
    FRAME_PING = 'P',  /* Answered with a pong of 1 KiB. */
    FRAME_PONG = 'Q',
    FRAME_ALERT = 'A', /* Answers a frame that makes no sense. */
    FRAME_END = 'E',
};

enum { FRAME_HEADER = 3 };

struct framing {
    char mask;
    bool greeted;
    size_t data_left, zeros_left; /* Of the frame that is being decoded. */
    size_t frames_encoded;
    size_t bytes_decoded;
    int encode_error; /* For a test to set. */
};

/* A frame that makes no sense gives -EBADMSG, and an alert -EPROTO. */
extern const sley_layer_class framing_class;

/* Once this is set, a call of any hook ends the process with status 3. */
extern _Atomic bool framing_torn_down;

struct framing *push_framing(sley_stream *s, char mask);

/* Pushes `count` layers onto both ends, and completes their handshakes. */
int frame_pair(sley_stream *first, sley_stream *second, int count);

#endif
