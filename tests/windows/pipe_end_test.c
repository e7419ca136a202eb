/* What only Windows does to pipes and consoles: it cancels the writes of a thread that ends, and a
 * console's read cannot be cancelled. */
#include "support/conformance/conformance.h"
#include "support/net.h"

#include <stdlib.h>
#include <string.h>

static sley_stream *adopt(HANDLE handle)
{
    sley_stream *s = NULL;
    check_equal(sley_stream_from_fd(&s, (int)(intptr_t)handle), 0);
    return s;
}

/* ---- Pipes ---- */

/* Gives streams for the ends of a small named pipe, whose client has `access`. */
static void open_named_pipe(sley_stream **server, sley_stream **client, DWORD access, DWORD flags)
{
    char name[64];
    (void)snprintf(name, sizeof name, "\\\\.\\pipe\\sley-test-%lu-%llx", GetCurrentProcessId(),
                   random_next());
    *server = adopt(CreateNamedPipeA(name, PIPE_ACCESS_DUPLEX | flags, PIPE_TYPE_BYTE, 1, KIB(4),
                                     KIB(4), 0, NULL));
    *client = adopt(CreateFileA(name, access, 0, NULL, OPEN_EXISTING, flags, NULL));
}

/* More than a pipe holds, so the last part is still under way when the flush ends. */
static size_t backlog;

static void *write_and_end(void *writer)
{
    check_equal(sley_await(sley_write(writer, pattern_at(0), backlog)), backlog);
    check_equal(sley_await(sley_flush(writer)), 0);
    sley_stream_close(writer);
    sley_loop_close();
    return NULL;
}

static void assert_write_outlives_thread(sley_stream *reader, sley_stream *writer, size_t size)
{
    backlog = size;
    (void)thread_join(thread_start(write_and_end, writer));
    block_for(SLEY_MS(20)); /* The join may return before the system has ended the thread. */
    size_t offset = 0;
    assert_int_equal(read_pattern_to_end(reader, &offset), 0);
    assert_int_equal(offset, size);
    sley_stream_close(reader);
}

static void flushed_write_to_own_pipe_outlives_its_thread(void **state)
{
    (void)state;
    sley_stream *reader, *writer;
    assert_int_equal(sley_pipe(&reader, &writer), 0);
    assert_write_outlives_thread(reader, writer, KIB(100));
}

static void flushed_write_to_adopted_pipe_outlives_its_thread(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++) {
        sley_stream *reader, *writer;
        open_named_pipe(&reader, &writer, GENERIC_WRITE | (i & 1 ? GENERIC_READ : 0),
                        i & 2 ? 0 : FILE_FLAG_OVERLAPPED);
        assert_write_outlives_thread(reader, writer, KIB(60));
    }
}

static void synchronous_pipe_is_written_while_a_read_waits_on_it(void **state)
{
    (void)state;
    sley_stream *server, *client;
    open_named_pipe(&server, &client, GENERIC_READ | GENERIC_WRITE, 0);
    char reply[4];
    sley_future *reading = sley_spawn(sley_read_exact(client, reply, sizeof reply));
    assert_int_equal(sley_await(sley_sleep(SLEY_MS(70))), 0);
    send_text(client, "ping");
    assert_true(receives(server, "ping"));
    send_text(server, "pong");
    assert_int_equal(join_and_release(reading), sizeof reply);
    assert_memory_equal(reply, "pong", sizeof reply);
    send_text(client, "unread");
    sley_stream_close(client);
    assert_int_equal(sley_await(sley_peer_gone(server)), 0);
    assert_true(receives(server, "unread"));
    assert_int_equal(read_end(server), 0);
    sley_stream_close(server);
}

/* Many of the reads are cancelled after they have asked the helper thread for bytes. */
static void cancelled_reads_of_a_synchronous_pipe_lose_nothing(void **state)
{
    (void)state;
    sley_stream *reader, *writer;
    open_named_pipe(&reader, &writer, GENERIC_WRITE, 0);
    backlog = KIB(200);
    pthread_t thread = thread_start(write_and_end, writer);
    size_t offset = 0;
    for (ssize_t count = -1; count != 0;) {
        char piece[3000];
        count = sley_await(sley_timeout(0, sley_read(reader, piece, sizeof piece)));
        if (count == -ETIMEDOUT)
            continue;
        assert_true(count >= 0 && pattern_matches(piece, (size_t)count, offset));
        offset += (size_t)count;
    }
    assert_int_equal(offset, backlog);
    (void)thread_join(thread);
    sley_stream_close(reader);
}

/* ---- Consoles ---- */

static HANDLE open_keyboard(void)
{
    return CreateFileW(L"CONIN$", GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE,
                       NULL, OPEN_EXISTING, 0, NULL);
}

/* The virtual key code of Enter is that of its character. */
static void type(HANDLE keyboard, const wchar_t *text)
{
    for (; *text; text++) {
        INPUT_RECORD key = {.EventType = KEY_EVENT};
        key.Event.KeyEvent = (KEY_EVENT_RECORD){.bKeyDown = TRUE,
                                                .wRepeatCount = 1,
                                                .wVirtualKeyCode = *text == L'\r' ? L'\r' : 0,
                                                .uChar.UnicodeChar = *text};
        check(WriteConsoleInputW(keyboard, &key, 1, &(DWORD){0}));
    }
}

static DWORD waiting_keys(HANDLE keyboard)
{
    DWORD count = 0;
    check(GetNumberOfConsoleInputEvents(keyboard, &count));
    return count;
}

static wchar_t first_waiting_key(HANDLE keyboard)
{
    INPUT_RECORD key;
    DWORD count = 0;
    check(PeekConsoleInputW(keyboard, &key, 1, &count));
    return count != 0 ? key.Event.KeyEvent.uChar.UnicodeChar : 0;
}

/* Runs this child again with a console of its own. AllocConsole() would need a display. */
static int run_with_console(void)
{
    STARTUPINFOW startup = {.cb = sizeof startup,
                            .dwFlags = STARTF_USESTDHANDLES,
                            .hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE),
                            .hStdError = GetStdHandle(STD_ERROR_HANDLE)};
    PROCESS_INFORMATION child;
    DWORD code = 1;
    check_equal(setenv("SLEY_TEST_CONSOLE", "1", 1), 0);
    if (check(CreateProcessW(NULL, GetCommandLineW(), NULL, NULL, TRUE, CREATE_NO_WINDOW, NULL,
                             NULL, &startup, &child))) {
        (void)WaitForSingleObject(child.hProcess, INFINITE);
        check(GetExitCodeProcess(child.hProcess, &code));
    }
    return (int)code;
}

static int leave_in_the_middle_of_a_line(const char *how)
{
    if (!getenv("SLEY_TEST_CONSOLE"))
        return run_with_console();
    HANDLE keyboard = open_keyboard();
    sley_stream *s = adopt(open_keyboard());
    type(keyboard, L"caf\u00e9");
    char byte;
    while (waiting_keys(keyboard) != 0)
        check_equal(sley_await(sley_timeout(SLEY_MS(5), sley_read(s, &byte, 1))), -ETIMEDOUT);
    if (strstr(how, "unbind"))
        check_equal(sley_await(sley_stream_unbind(s)), 0);
    bool entered = strstr(how, "enter");
    if (entered)
        type(keyboard, L" noir\r");
    if (strstr(how, "close")) {
        sley_stream_close(s);
        sley_run();
        while (first_waiting_key(keyboard) != L'c') /* The line has been given back then. */
            block_for(SLEY_MS(1));
        s = adopt(open_keyboard());
    }
    if (!entered)
        type(keyboard, L" noir\r");
    check(receives(s, "caf\xc3\xa9 noir\n"));
    type(keyboard, L"next\r");
    check(receives(s, "next\n"));
    sley_stream_close(s);
    return 0;
}

static void unbinding_a_console_keeps_the_line(void **state)
{
    (void)state;
    assert_child_succeeds(leave_in_the_middle_of_a_line, "unbind");
}

static void closing_a_console_leaves_the_line_to_the_next_reader(void **state)
{
    (void)state;
    assert_child_succeeds(leave_in_the_middle_of_a_line, "close");
    assert_child_succeeds(leave_in_the_middle_of_a_line, "enter close");
}

RUN_TESTS(cmocka_unit_test(flushed_write_to_own_pipe_outlives_its_thread),
          cmocka_unit_test(flushed_write_to_adopted_pipe_outlives_its_thread),
          cmocka_unit_test(synchronous_pipe_is_written_while_a_read_waits_on_it),
          cmocka_unit_test(cancelled_reads_of_a_synchronous_pipe_lose_nothing),
          cmocka_unit_test(unbinding_a_console_keeps_the_line),
          cmocka_unit_test(closing_a_console_leaves_the_line_to_the_next_reader))
