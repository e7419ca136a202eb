/* Reads and writes a console as UTF-8, whatever its code pages are. */
#include "platform/windows/io/console.h"

#include "platform/windows/host/error.h"

#include <stdlib.h>

enum { UNITS_IN_A_CALL = 4096, CTRL_Z = 0x1a };

/* ---- Input ---- */

/* The console is also signalled for the mouse, the focus and keys that are released, none of which
 * is text. */
int sley__console_await_key(HANDLE console, HANDLE stop)
{
    for (;;) {
        INPUT_RECORD next;
        DWORD count = 0,
              first = WaitForMultipleObjects(2, (HANDLE[]){stop, console}, FALSE, INFINITE);
        if (first == WAIT_OBJECT_0)
            return -EAGAIN;
        if (first == WAIT_FAILED || !PeekConsoleInputW(console, &next, 1, &count))
            return sley__last_error();
        if (count == 0)
            continue;
        const KEY_EVENT_RECORD *key = &next.Event.KeyEvent;
        if (next.EventType == KEY_EVENT && (key->bKeyDown || key->uChar.UnicodeChar))
            return 0;
        (void)ReadConsoleInputW(console, &next, 1, &count);
    }
}

/* Lines end with "\n" alone, as on other systems. */
static DWORD drop_returns(wchar_t text[], DWORD length)
{
    DWORD kept = 0;
    for (DWORD i = 0; i < length; i++)
        if (text[i] != L'\r')
            text[kept++] = text[i];
    return kept;
}

ssize_t sley__console_read(HANDLE console, sley__console_text *rest, char *buffer, size_t capacity)
{
    wchar_t text[UNITS_IN_A_CALL] = {rest->high_surrogate};
    DWORD length = rest->high_surrogate != 0, count = 0, mode = 0;
    if (!ReadConsoleW(console, text + length, UNITS_IN_A_CALL - length, &count, NULL))
        return sley__last_error();
    length += count;
    if (length != 0 && GetConsoleMode(console, &mode) && mode & ENABLE_LINE_INPUT) {
        if (text[0] == CTRL_Z && !rest->in_line)
            return -EPIPE;
        rest->in_line = length == UNITS_IN_A_CALL && text[length - 1] != L'\n';
        length = drop_returns(text, length);
    }
    rest->high_surrogate = length != 0 && IS_HIGH_SURROGATE(text[length - 1]) ? text[--length] : 0;
    int size =
        WideCharToMultiByte(CP_UTF8, 0, text, (int)length, buffer, (int)capacity, NULL, NULL);
    return size > 0 ? size : -EAGAIN;
}

/* ---- Leaving in the middle of a line ---- */

/* No keyboard has this scan code, so it marks the Enter that sley has pressed. */
enum { OWN_SCAN_CODE = 0x7eed };

/* The stream's own handle may lack the right to write. */
static HANDLE open_keyboard(void)
{
    return CreateFileW(L"CONIN$", GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE,
                       NULL, OPEN_EXISTING, 0, NULL);
}

/* The virtual key code of Enter is that of its character. */
static INPUT_RECORD key_for(wchar_t unit)
{
    bool is_enter = unit == L'\n' || unit == L'\r';
    return (INPUT_RECORD){.EventType = KEY_EVENT,
                          .Event.KeyEvent = {.bKeyDown = TRUE,
                                             .wRepeatCount = 1,
                                             .wVirtualKeyCode = is_enter ? L'\r' : 0,
                                             .uChar.UnicodeChar = is_enter ? L'\r' : unit}};
}

bool sley__console_end_line(void)
{
    HANDLE keyboard = open_keyboard();
    if (keyboard == INVALID_HANDLE_VALUE)
        return false;
    INPUT_RECORD enter = key_for(L'\r');
    enter.Event.KeyEvent.wVirtualScanCode = OWN_SCAN_CODE;
    bool pressed = WriteConsoleInputW(keyboard, &enter, 1, &(DWORD){0});
    CloseHandle(keyboard);
    return pressed;
}

/* Gives the index of sley's Enter among `count` keys, of which the first `read` had been read. It
 * is still waiting if the user ended the line first. Gives `count` if it is not there. */
static DWORD find_own_enter(const INPUT_RECORD keys[], DWORD read, DWORD count)
{
    for (DWORD i = count; i-- > 0;) {
        const KEY_EVENT_RECORD *key = &keys[i].Event.KeyEvent;
        if (keys[i].EventType == KEY_EVENT && key->uChar.UnicodeChar == L'\r' &&
            (i < read || key->wVirtualScanCode == OWN_SCAN_CODE))
            return i;
    }
    return count;
}

/* A console takes keys only at the end of its input, so those that wait are taken out first. */
void sley__console_give_back(const char *text, size_t size, bool line_ended)
{
    HANDLE keyboard = open_keyboard();
    if (keyboard == INVALID_HANDLE_VALUE)
        return;
    wchar_t units[UNITS_IN_A_CALL];
    DWORD length = (DWORD)MultiByteToWideChar(CP_UTF8, 0, text, (int)size, units, UNITS_IN_A_CALL);
    DWORD waiting = 0, count = 0;
    (void)GetNumberOfConsoleInputEvents(keyboard, &waiting);
    INPUT_RECORD *keys = calloc((size_t)length + waiting + 1, sizeof *keys);
    if (keys) {
        for (DWORD i = 0; i < length; i++)
            keys[i] = key_for(units[i]);
        if (waiting != 0)
            (void)ReadConsoleInputW(keyboard, keys + length, waiting, &count);
        count += length;
        DWORD own = line_ended ? find_own_enter(keys, length, count) : count;
        if (own < count)
            memmove(keys + own, keys + own + 1, (--count - own) * sizeof *keys);
        if (count != 0)
            (void)WriteConsoleInputW(keyboard, keys, count, &count);
    }
    free(keys);
    CloseHandle(keyboard);
}

/* ---- Output ---- */

/* How many bytes at the end begin a character that they do not complete. */
static size_t unfinished_tail(const char *data, size_t size)
{
    for (size_t tail = 1; tail <= 3 && tail <= size; tail++) {
        unsigned char byte = (unsigned char)data[size - tail];
        size_t needed = 1U + (byte >= 0xc0) + (byte >= 0xe0) + (byte >= 0xf0);
        if ((byte & 0xc0) != 0x80)
            return needed > tail ? tail : 0;
    }
    return 0;
}

static int write_characters(HANDLE console, const char *data, size_t size)
{
    wchar_t text[UNITS_IN_A_CALL];
    DWORD length = (DWORD)MultiByteToWideChar(CP_UTF8, 0, data, (int)size, text, UNITS_IN_A_CALL);
    for (DWORD done = 0, count; done < length; done += count)
        if (!WriteConsoleW(console, text + done, length - done, &count, NULL))
            return sley__last_error();
    return 0;
}

int sley__console_write(HANDLE console, sley__console_text *rest, const char *data, size_t size)
{
    int status = 0;
    while (size > 0 && status == 0) {
        char piece[UNITS_IN_A_CALL];
        size_t room = sizeof piece - rest->byte_count, taken = size < room ? size : room;
        size_t length = rest->byte_count + taken;
        memcpy(piece, rest->bytes, rest->byte_count);
        memcpy(piece + rest->byte_count, data, taken);
        data += taken;
        size -= taken;
        rest->byte_count = unfinished_tail(piece, length);
        length -= rest->byte_count;
        memcpy(rest->bytes, piece + length, rest->byte_count);
        status = write_characters(console, piece, length);
    }
    return status;
}
