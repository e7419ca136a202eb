/* Reads and writes a console as UTF-8, whatever its code pages are. The calls block. */
#ifndef SLEY_PLATFORM_WINDOWS_IO_CONSOLE_H
#define SLEY_PLATFORM_WINDOWS_IO_CONSOLE_H

#include "platform/windows/host/handle.h"

/* The part of a character that the last call has left for the next. Empty when zeroed. */
typedef struct sley__console_text {
    wchar_t high_surrogate;
    bool in_line; /* The console holds the rest of a line that was too long for one read. */
    char bytes[4];
    size_t byte_count;
} sley__console_text;

/* Gives 0 once a key has been pressed, and leaves that in the console; -EAGAIN if `stop` was
 * signalled first; or another negative errno. */
int sley__console_await_key(HANDLE console, HANDLE stop);

/* Gives a count; -EPIPE for Ctrl-Z at the start of a line; -EAGAIN if no text came; or another
 * negative errno. `capacity` is 16 KiB at least. */
ssize_t sley__console_read(HANDLE console, sley__console_text *rest, char *buffer, size_t capacity);

/* Presses Enter, to end a read that is under way. A cancelled read would go on in the console,
 * which would then discard the line. False on failure. */
bool sley__console_end_line(void);

/* Puts text that was read back in front of the console's input, as keys for the next reader. With
 * `line_ended`, it also takes back the Enter of sley__console_end_line(). */
void sley__console_give_back(const char *text, size_t size, bool line_ended);

/* Writes all the bytes, of which invalid ones show as U+FFFD. Gives 0 or a negative errno. */
int sley__console_write(HANDLE console, sley__console_text *rest, const char *data, size_t size);

#endif
