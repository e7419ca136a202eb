/* What a stream tells the source that cuts its input into frames for a demux. */
#ifndef SLEY_IO_DEMUX_FRAMES_H
#define SLEY_IO_DEMUX_FRAMES_H

#include <sley/loop.h>

/* Made for a stream's first demux. It lasts as long as the stream, which gives it to free(). */
typedef struct sley__frames sley__frames;

/* The stream is closed, which fails the waits, or is leaving its loop. */
void sley__frames_stop(sley__frames *frames, sley_loop *loop);

#endif
