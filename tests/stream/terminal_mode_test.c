/* A terminal's raw mode, and the size of its window. */
#include "support/harness.h"
#include "support/terminal.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

static struct terminal terminal;

static int open_terminal(void **state)
{
    (void)state;
    terminal = terminal_open(false);
    return 0;
}

static int close_terminal(void **state)
{
    (void)state;
    return close(terminal.device) | close(terminal.master);
}

#define terminal_test(test) cmocka_unit_test_setup_teardown(test, open_terminal, close_terminal)

static bool is_raw(int fd)
{
    struct termios modes = {0};
    check_equal(tcgetattr(fd, &modes), 0);
    return !(modes.c_lflag & ICANON);
}

static sley_stream *raw_stream(int fd)
{
    sley_stream *s;
    check_equal(sley_stream_from_fd(&s, dup(fd)), 0);
    check_equal(sley_terminal_set_raw(s, true), 0);
    return s;
}

static void raw_keys_arrive_at_once_until_the_stream_closes(void **state)
{
    (void)state;
    needs_the_real_world("a terminal");
    char keys[4];
    sley_stream *s = raw_stream(terminal.device);
    assert_int_equal(write(terminal.master, "a\3\4\r", 4), 4);
    assert_int_equal(sley_await(sley_read_exact(s, keys, 4)), 4);
    assert_memory_equal(keys, "a\3\4\r", 4);
    sley_stream_close(s);
    run_until(!is_raw(terminal.device));
}

static void earlier_mode_comes_back_with_the_last_holder(void **state)
{
    (void)state;
    sley_stream *first = raw_stream(terminal.device), *second = raw_stream(terminal.device);
    assert_int_equal(sley_terminal_set_raw(second, true), 0);
    sley_stream_close(first);
    assert_true(is_raw(terminal.device));
    assert_int_equal(sley_terminal_set_raw(second, false), 0);
    assert_false(is_raw(terminal.device));
    sley_stream_close(second);
}

static int exit_in_raw_mode(const char *path)
{
    static sley_stream *left_open;
    int fd = open(path, O_RDWR | O_NOCTTY);
    left_open = raw_stream(fd);
    pid_t forked = fork();
    if (forked == 0)
        exit(0);
    check_equal(uninterrupted(waitpid(forked, NULL, 0)), forked);
    return !check(is_raw(fd) && sley_stream_fd(left_open) >= 0);
}

static void exit_undoes_raw_mode_but_that_of_a_forked_child_does_not(void **state)
{
    (void)state;
    assert_child_succeeds(exit_in_raw_mode, ptsname(terminal.master));
    assert_false(is_raw(terminal.device));
}

static void size_is_that_of_the_window(void **state)
{
    (void)state;
    int columns, rows;
    sley_stream *s = raw_stream(terminal.device);
    assert_int_equal(ioctl(terminal.master, TIOCSWINSZ, &(struct winsize){24, 132, 0, 0}), 0);
    assert_int_equal(sley_terminal_size(s, &columns, &rows), 0);
    assert_true(columns == 132 && rows == 24);
    sley_stream_close(s);
}

static void other_streams_are_refused(void **state)
{
    (void)state;
    int columns = 1, rows = 1;
    sley_stream *reader, *writer;
    assert_int_equal(sley_pipe(&reader, &writer), 0);
    assert_int_equal(sley_terminal_set_raw(reader, true), -ENOTTY);
    assert_int_equal(sley_terminal_size(writer, &columns, &rows), -ENOTTY);
    assert_true(columns == 0 && rows == 0);
    assert_int_equal(sley_terminal_set_raw(NULL, true), -EBADF);
    sley_stream_close(reader);
    sley_stream_close(writer);
}

RUN_TESTS(terminal_test(raw_keys_arrive_at_once_until_the_stream_closes),
          terminal_test(earlier_mode_comes_back_with_the_last_holder),
          terminal_test(exit_undoes_raw_mode_but_that_of_a_forked_child_does_not),
          terminal_test(size_is_that_of_the_window), cmocka_unit_test(other_streams_are_refused))
