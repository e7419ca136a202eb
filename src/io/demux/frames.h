/* The stream's side of frames.c, which cuts its input into frames for a demux. */
#ifndef SLEY_IO_DEMUX_FRAMES_H
#define SLEY_IO_DEMUX_FRAMES_H

#include <sley/loop.h>

/* Made for a stream's first demux. It lasts as long as the stream, which gives it to free(). */
typedef struct sley__frames sley__frames;

/* Stops reading, because the stream is leaving its loop. If it is closed, the waits fail. */
void sley__frames_stop(sley__frames *frames, sley_loop *loop);

#endif
