/* Child processes, and commands that are run to their end. */
#include "support/conformance/conformance.h"
#include "support/net.h"
#include "support/scratch.h"
#include "support/streams.h"
#include "support/tool.h"
#include "support/workers.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHELL(script) ARGV("sh", "-c", script)

static char text[MIB(4)];
static sley_capture output = {.data = text, .capacity = sizeof text};

static sley_process *spawned(const char *const argv[], const sley_process_options *options)
{
    sley_process *p;
    assert_int_equal(sley_process_spawn(&p, argv, options), 0);
    return p;
}

static ssize_t wait_and_release(sley_process *p)
{
    sley_op *wait = sley_process_wait(p);
    sley_process_release(p);
    return sley_await(wait);
}

static const char *output_of(const char *const argv[], sley_process_options options)
{
    sley_run_options run = {options, .output = &output};
    assert_int_equal(sley_await(sley_process_run(argv, &run)), 0);
    return text;
}

static void assert_no_children(void) { assert_false(has_children()); }

static void every_wait_yields_the_exit_code_or_the_signal(void **state)
{
    (void)state;
    ssize_t first, second;
    sley_process *p = spawned(TOOL("exit", "137"), NULL);
    assert_int_equal(sley_await(sley_all_of(sley_into(&first, sley_process_wait(p)),
                                            sley_into(&second, sley_process_wait(p)))),
                     0);
    assert_true(first == 137 && second == 137);
    assert_int_equal(sley_process_kill(p, SIGKILL), -ESRCH);
    assert_int_equal(wait_and_release(p), 137);
    const int signos[] = {SIGKILL, SIGTERM};
    for (size_t i = 0; i < COUNT_OF(signos); i++) {
        p = spawned(TOOL("sleep"), NULL);
        assert_int_equal(sley_process_kill(p, signos[i]), 0);
        assert_int_equal(wait_and_release(p), SLEY_SIGNALLED + signos[i]);
    }
    assert_no_children();
}

static void arguments_arrive_as_given_whatever_they_hold(void **state)
{
    (void)state;
    sley_process_options none = {0};
    assert_string_equal(output_of(TOOL("args", "a b", "", "$HOME;*", "%PATH%^&"), none),
                        "[a b][][$HOME;*][%PATH%^&]");
    static const char *const pieces[] = {"\\", "\\", "\"", " ", "\t", "\n", "a", "é", "😀"};
    for (int round = 0; round < 4; round++) {
        enum { WORDS = 50 };
        char words[WORDS][32] = {{0}}, expected[sizeof words + WORDS], *end = expected;
        const char *steps[WORDS + 2] = {"args"};
        for (size_t i = 0; i < WORDS; i++) {
            char *at = words[i];
            for (size_t left = random_below(7); left > 0; left--)
                at = stpcpy(at, pieces[random_below(COUNT_OF(pieces))]);
            steps[i + 1] = words[i];
            end = stpcpy(stpcpy(stpcpy(end, "["), words[i]), "]");
        }
        assert_string_equal(output_of(tool_command(steps), none), expected);
    }
}

static void environment_and_folder_arrive_as_given(void **state)
{
    (void)state;
    assert_string_equal(
        output_of(TOOL("env"), (sley_process_options){.env = ARGV("A=b=c", "Ü=日")}),
        "A=b=c\nÜ=日\n");
    assert_int_equal(mkdir("dossier é", 0700), 0);
    put_text("dossier é/a", "here");
    assert_string_equal(output_of(TOOL("show", "a"), (sley_process_options){.folder = "dossier é"}),
                        "here");
}

static void relative_path_of_a_program_begins_in_its_folder(void **state)
{
    (void)state;
    skip_if_emulated("would be the program");
    assert_int_equal(mkdir("d", 0700), 0);
    assert_true(sley_await(sley_path_copy(own_program(), "d/é x.exe", 0)) > 0);
    const char *const *argv = ARGV("./é x.exe", TOOL("say")[1], "say", "ran");
    assert_string_equal(output_of(argv, (sley_process_options){.folder = "d"}), "ran");
}

static void assert_refused(const char *const argv[], sley_process_options options, int error,
                           const char *cause)
{
    sley_process *p = (sley_process *)text;
    sley_stream *s = (sley_stream *)text;
    options.output = (sley_stdio){SLEY_STDIO_PIPE, .stream = &s};
    assert_int_equal(sley_process_spawn(&p, argv, &options), error);
    assert_true(!p && !s);
    assert_logged_once(cause);
    assert_no_children();
}

static void failed_spawn_names_its_cause_and_leaves_nothing(void **state)
{
    (void)state;
    skip_if_emulated("turns vfork into fork, so posix_spawn cannot report a failure");
    sley_process_options none = {0};
    assert_refused(ARGV("no-such-program"), none, -ENOENT, "no such program in PATH");
    assert_refused(ARGV("ls -l"), none, -ENOENT, "a string of its own");
    put_text("near", "");
    assert_refused(ARGV("near"), none, -ENOENT, "no such program in PATH");
    put_text("a.bat", "echo %1\r\n");
    assert_refused(ARGV("./a.bat", "\"&x"), none, -ENOEXEC, "cannot run \"./a.bat\": it is");
    assert_refused(ARGV("true"), (sley_process_options){.folder = "gone"}, -ENOENT,
                   "in the folder \"gone\"");
    assert_refused(ARGV("true"), (sley_process_options){.env = ARGV("A")}, -EINVAL, "NAME=value");
    assert_refused(TOOL("cat"), (sley_process_options){.input = {SLEY_STDIO_FD, .fd = 9000}},
                   -EBADF, "is not open");
    assert_refused(ARGV("true"), (sley_process_options){.input = {.fd = 5}}, -EINVAL,
                   "needs SLEY_STDIO_FD");
    assert_refused(ARGV("true"), (sley_process_options){.reserved = {1}}, -EINVAL, "reserved");
    assert_refused(NULL, none, -EINVAL, "no program");
}

static void script_or_folder_that_cannot_run_names_its_cause(void **state)
{
    (void)state;
    skip_if_emulated("turns vfork into fork, so posix_spawn cannot report a failure");
    put_text("crlf", "#!/bin/sh\r\ntrue\r\n");
    assert_refused(ARGV("./crlf"), (sley_process_options){0}, -ENOENT, "interpreter is missing");
    assert_refused(ARGV("/"), (sley_process_options){0}, -EACCES, "Permission denied");
}

static void pipes_carry_each_standard_stream(void **state)
{
    (void)state;
    sley_stream *in, *out, *errors;
    sley_process *p = spawned(TOOL("cat", "complain", "done\n"),
                              &(sley_process_options){
                                  .input = {SLEY_STDIO_PIPE, .stream = &in},
                                  .output = {SLEY_STDIO_PIPE, .stream = &out},
                                  .errors = {SLEY_STDIO_PIPE, .stream = &errors},
                              });
    send_text(in, "there and back");
    assert_true(receives(out, "there and back"));
    sley_stream_close(in);
    assert_true(receives(errors, "done\n"));
    assert_int_equal(read_end(out), 0);
    assert_int_equal(wait_and_release(p), 0);
    sley_stream_close(out);
    sley_stream_close(errors);
}

static void streams_may_be_given_merged_or_null(void **state)
{
    (void)state;
    int fd = open("log", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    sley_process_options options = {.input = {.kind = SLEY_STDIO_NULL},
                                    .output = {SLEY_STDIO_FD, .fd = fd},
                                    .errors = {.kind = SLEY_STDIO_MERGE}};
    assert_int_equal(
        wait_and_release(spawned(TOOL("cat", "say", "1\n", "complain", "2\n"), &options)), 0);
    assert_string_equal(text_of("log"), "1\n2\n");
    assert_int_equal(close(fd), 0);
}

static int swap_output_and_errors(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    dup2(fd, STDOUT_FILENO);
    close(STDIN_FILENO); /* So that a pipe's end becomes descriptor 0. */
    sley_run_options options = {
        {.output = {SLEY_STDIO_FD, .fd = 2}, .errors = {SLEY_STDIO_FD, .fd = 1}},
        .input = "in",
        .input_size = 2};
    return (int)sley_await(
        sley_process_run(TOOL("say", "out", "complain", "errors", "cat"), &options));
}

static void standard_descriptors_can_be_swapped_or_closed(void **state)
{
    (void)state;
    struct child child;
    run_in_child(&child, swap_output_and_errors, "log");
    assert_int_equal(child.exit_code, 0);
    assert_string_equal(child.output, "outin");
    assert_string_equal(text_of("log"), "errors");
}

static void *wait_for_event(void *event)
{
    check_equal(sley_await(sley_event_wait(event)), 0);
    return NULL;
}

static void child_starts_with_no_signal_blocked_ignored_or_watched(void **state)
{
    (void)state;
    /* Older than the watch, and with no signal blocked: the kernel may pick it for SIGTERM. */
    sley_event over = {0};
    pthread_t bystander = thread_start(wait_for_event, &over);
    sley_pool *pool = pool_of(2);
    sigset_t all, earlier;
    sley_signals *signals;
    sigemptyset(&earlier);
    sigfillset(&all);
    assert_int_equal(sley_signals_create(&signals, (int[]){SIGTERM}, 1), 0);
    signal(SIGUSR1, SIG_IGN);
    pthread_sigmask(SIG_BLOCK, &all, &earlier);
    sley_process *p = spawned(ARGV("sleep", "600"), NULL);
    output_of(ARGV("grep", "^Sig[BI]", "/proc/self/status"), (sley_process_options){0});
    pthread_sigmask(SIG_SETMASK, &earlier, NULL);
    signal(SIGUSR1, SIG_DFL);
    assert_string_equal(text, "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
    assert_int_equal(sley_process_kill(p, SIGTERM) | kill(getpid(), SIGTERM), 0);
    assert_int_equal(wait_and_release(p), SLEY_SIGNALLED + SIGTERM);
    assert_int_equal(sley_await(sley_signals_wait(signals)), SIGTERM);
    assert_int_equal(pthread_kill(bystander, SIGTERM), 0); // NOLINT(*-bad-signal-to-kill-thread)
    assert_int_equal(sley_await(sley_signals_wait(signals)), SIGTERM);
    sley_signals_destroy(signals);
    sley_event_set(&over, 0);
    thread_join(bystander);
    pool_finish(pool);
}

static void *open_and_accept_until(void *stop)
{
    sley_listener *listener;
    sley_addr bound;
    char address[SLEY_ADDR_TEXT];
    check_equal(sley_listen(&listener, "127.0.0.1:0", NULL), 0);
    check_equal(sley_listener_addr(listener, &bound), 0);
    sley_addr_format(&bound, address);
    while (!*(atomic_bool *)stop) {
        sley_stream *client, *server;
        sley_file *f;
        check_equal(sley_await(sley_all_of(sley_connect(&client, address, NULL),
                                           sley_accept(listener, &server),
                                           sley_file_open(&f, ".", O_RDONLY, 0))),
                    0);
        sley_stream_reset(client);
        sley_stream_close(client);
        sley_stream_close(server);
        check_equal(sley_await(sley_file_close(f)), 0);
    }
    sley_listener_close(listener);
    return NULL;
}

static void child_inherits_no_descriptor_that_it_was_not_given(void **state)
{
    (void)state;
    const char *const *list = ARGV("ls", "/proc/self/fd");
    sley_process_options inheriting = {.inherit_fds = true};
    char expected[1024];
    int careless = fcntl(STDERR_FILENO, F_DUPFD, 77);
    assert_string_equal(output_of(list, (sley_process_options){0}), "0\n1\n2\n3\n");
    snprintf(expected, sizeof expected, "%.1000s", output_of(list, inheriting));
    assert_non_null(strstr(expected, "77\n"));
    static atomic_bool stop;
    pthread_t other = thread_start(open_and_accept_until, &stop);
    for (int i = 0; i < 50; i++)
        check(strcmp(output_of(list, inheriting), expected) == 0);
    stop = true;
    thread_join(other);
    close(careless);
}

/* The pipe ends only if the child, which is still running, does not hold it. */
static void descriptor_that_may_be_inherited_is_so_only_on_request(void **state)
{
    (void)state;
    for (int inherits = 0; inherits < 2; inherits++) {
        int ends[2];
        assert_int_equal(pipe2(ends, 0), 0);
        sley_process *p = spawned(TOOL("sleep"), &(sley_process_options){.inherit_fds = inherits});
        close(ends[1]);
        if (inherits)
            assert_false(raw_ready(ends[0], POLLIN));
        else
            raw_wait(ends[0], POLLIN);
        assert_int_equal(sley_process_kill(p, SIGKILL), 0);
        assert_int_equal(wait_and_release(p), SLEY_SIGNALLED + SIGKILL);
        close(ends[0]);
    }
}

static void ends_of_a_pipe_join_two_children(void **state)
{
    (void)state;
    sley_stream *reader, *writer;
    assert_int_equal(sley_pipe(&reader, &writer), 0);
    sley_process_options first = {.output = {SLEY_STDIO_FD, .fd = sley_stream_fd(writer)}};
    sley_process *p = spawned(TOOL("zeros", "300000"), &first);
    sley_stream_close(writer);
    output_of(TOOL("cat"),
              (sley_process_options){.input = {SLEY_STDIO_FD, .fd = sley_stream_fd(reader)}});
    assert_int_equal(output.size, 300000);
    assert_int_equal(wait_and_release(p), 0);
    sley_stream_close(reader);
}

static void signal_reaches_what_is_left_of_a_group(void **state)
{
    (void)state;
    sley_stream *out;
    sley_process_options options = {.output = {SLEY_STDIO_PIPE, .stream = &out}, .group = true};
    sley_process *p = spawned(TOOL("leave-sleeper"), &options);
    await_end_of(sley_process_pid(p));
    assert_int_equal(park_then_cancel(sley_read(out, text, 1)), -ECANCELED);
    assert_int_equal(sley_process_kill(p, SIGKILL), 0);
    assert_int_equal(read_end(out), 0);
    assert_int_equal(wait_and_release(p), 0);
    sley_stream_close(out);
}

static void await_disappearance(pid_t pid)
{
    while (kill(pid, 0) == 0)
        block_for(SLEY_MS(5));
}

static void released_child_is_reaped_without_a_loop_and_a_stranger_is_not(void **state)
{
    (void)state;
    struct child stranger;
    sley_process *killed = spawned(ARGV("sleep", "600"), NULL);
    sley_process *running = spawned(ARGV("sleep", "600"), NULL);
    pid_t first = sley_process_pid(killed), second = sley_process_pid(running);
    child_start(&stranger, swap_output_and_errors, "log");
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(10), sley_process_wait(killed))), -ETIMEDOUT);
    assert_int_equal(sley_process_kill(killed, SIGKILL), 0);
    sley_process_release(killed);
    assert_int_equal(sley_start(sley_process_wait(running)), 0);
    sley_process_release(running);
    assert_int_equal(sley_loop_close(), 0);
    await_disappearance(first);
    assert_int_equal(kill(second, SIGKILL), 0);
    await_disappearance(second);
    child_wait(&stranger);
    assert_int_equal(stranger.exit_code, 0);
}

static sley_process *spawned_with_no_descriptor_to_spare(const char *const argv[],
                                                         const sley_process_options *options)
{
    struct rlimit usual;
    int lowest = dup(STDERR_FILENO);
    close(lowest);
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest, usual.rlim_max}), 0);
    sley_process *p;
    int status = sley_process_spawn(&p, argv, options);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual) | status, 0);
    return p;
}

static void wait_works_with_no_descriptor_to_spare(void **state)
{
    (void)state;
    if (!ON_GLIBC)
        skip_because("musl's posix_spawn needs a pipe");
    sley_process *p = spawned_with_no_descriptor_to_spare(ARGV("sleep", "0.05"), NULL);
    assert_int_equal(wait_and_release(p), 0);
}

static void lost_status_is_an_error_that_says_why(void **state)
{
    (void)state;
    signal(SIGCHLD, SIG_IGN);
    ssize_t result = wait_and_release(spawned(ARGV("true"), NULL));
    signal(SIGCHLD, SIG_DFL);
    assert_int_equal(result, -ECHILD);
    assert_logged_once("do not ignore SIGCHLD");
}

static void large_input_and_output_flow_at_once(void **state)
{
    (void)state;
    char few[8];
    sley_capture errors = {.data = few, .capacity = sizeof few};
    sley_run_options options = {
        .input = pattern_at(0), .input_size = MIB(3), .output = &output, .errors = &errors};
    assert_int_equal(
        sley_await(sley_process_run(TOOL("cat", "complain", "123456\n", "exit", "3"), &options)),
        3);
    assert_int_equal(output.size, MIB(3));
    assert_true(pattern_matches(text, MIB(3), 0));
    assert_string_equal(few, "123456\n");
    assert_int_equal(sley_await(sley_process_run(TOOL("exit", "0"), &options)), 0);
    assert_int_equal(output.size, 0);
    options.input_size = 0;
    assert_int_equal(sley_await(sley_process_run(TOOL("cat"), &options)), 0);
    assert_no_children();
}

static void output_past_the_limit_stops_the_command_or_is_counted(void **state)
{
    (void)state;
    sley_capture small = {.data = text, .capacity = 5};
    sley_run_options options = {.output = &small};
    assert_int_equal(sley_await(sley_process_run(TOOL("yes"), &options)), -EMSGSIZE);
    assert_string_equal(text, "y\ny\n");
    assert_no_children();
    options.truncate = true;
    assert_int_equal(sley_await(sley_process_run(TOOL("zeros", "1000004"), &options)), 0);
    assert_int_equal(small.size, 4);
    assert_int_equal(small.dropped, 1000000);
}

/* Cancels the script once it has written something, and gives how long the op then took. */
static sley_ns time_to_cancel(const char *script, sley_ns grace, bool group)
{
    sley_run_options options = {{.group = group}, .output = &output, .grace = grace};
    sley_future *run = sley_spawn(sley_process_run(SHELL(script), &options));
    run_until(output.size != 0);
    sley_ns start = steady_now();
    sley_future_cancel(run);
    assert_int_equal(join_and_release(run), -ECANCELED);
    assert_no_children();
    return steady_now() - start;
}

static void cancel_asks_first_and_keeps_the_last_words(void **state)
{
    (void)state;
    time_to_cancel("trap 'echo bye; exit' TERM; echo hi; while :; do sleep 0.01; done", AGES,
                   false);
    assert_string_equal(text, "hi\nbye\n");
    time_to_cancel("(sleep 0.05; echo stopped) & kill -STOP $$", AGES, false);
}

static void cancel_kills_after_the_grace(void **state)
{
    (void)state;
    sley_ns taken = time_to_cancel("trap '' TERM; echo hi; exec sleep 600", SLEY_MS(100), false);
    assert_in_range(taken, SLEY_MS(100), SLEY_MS(100) + SLACK);
}

static void cancel_reaches_the_whole_group_after_its_leader_has_gone(void **state)
{
    (void)state;
    char byte;
    assert_int_equal(mkfifo("alive", 0600), 0);
    int alive = open("alive", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    time_to_cancel("(trap '' TERM; exec 3>alive; echo hi; exec sleep 600) &", SLEY_MS(50), true);
    run_until(read(alive, &byte, 1) == 0);
    close(alive);
}

static void command_that_had_ended_before_its_cancel_gives_its_status(void **state)
{
    (void)state;
    char output[8];
    sley_capture capture = {.data = output, .capacity = sizeof output};
    sley_future *running = sley_spawn(sley_process_run(TOOL("say", "done", "exit", "3"),
                                                       &(sley_run_options){.output = &capture}));
    await_end_of(0);
    assert_int_equal(sley_future_stop(running), 3);
    sley_future_release(running);
    assert_string_equal(output, "done");
    assert_no_children();
}

static void closing_the_loop_stops_a_command(void **state)
{
    (void)state;
    assert_int_equal(sley_start(sley_process_run(TOOL("sleep"), NULL)), 0);
    assert_int_equal(sley_loop_close(), 0);
    assert_no_children();
}

static void command_is_copied_and_runs_only_if_it_is_started(void **state)
{
    (void)state;
    char word[] = "kept", variable[] = "V=kept";
    sley_run_options options = {{.env = ARGV(variable)}, .output = &output};
    sley_op *run = sley_process_run(TOOL("say", word, "env"), &options);
    word[0] = variable[2] = '!';
    assert_int_equal(sley_await(run), 0);
    assert_string_equal(text, "keptV=kept\n");
    sley_discard(sley_process_run(TOOL("touch", "ran"), NULL));
    assert_int_equal(sley_await(sley_any_of(sley_all_of_n(NULL, 0),
                                            sley_process_run(TOOL("touch", "ran"), NULL))),
                     0);
    assert_no_children();
    assert_int_equal(access("ran", F_OK), -1);
    options.errors = &(sley_capture){0};
    assert_int_equal(sley_await(sley_process_run(ARGV("true"), &options)), -EINVAL);
    assert_logged_once("buffer");
}

static void two_pipes_cannot_share_a_place(void **state)
{
    (void)state;
    sley_process *p;
    sley_stream *both;
    sley_stdio piped = {SLEY_STDIO_PIPE, .stream = &both};
    sley_process_options options = {.output = piped, .errors = piped};
    assert_int_equal(sley_process_spawn(&p, SHELL("true"), &options), -EINVAL);
    assert_logged_once("SLEY_STDIO_MERGE");
    assert_null(both);
}

static bool blocks(int fd) { return !(fcntl(fd, F_GETFL) & O_NONBLOCK); }

static bool blocks_for_a_child(int fd)
{
    sley_process_options options = {.input = {SLEY_STDIO_FD, .fd = fd}};
    const char *flags = strstr(output_of(ARGV("cat", "/proc/self/fdinfo/0"), options), "flags:");
    assert_non_null(flags);
    return !(strtol(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK);
}

/* Each of these would hang the test if the loop made a call that blocks. */
static void assert_loop_does_not_block_on(sley_stream *reader, sley_stream *writer)
{
    assert_int_equal(park_then_cancel(sley_read(reader, text, KIB(64))), -ECANCELED);
    size_t size = write_until_stalled(writer);
    assert_int_equal(sley_await(sley_read_exact(reader, text, 1)), 1);
    for (size_t got = 1; got < size;) {
        ssize_t count = sley_await(sley_read(reader, text, sizeof text));
        assert_true(count > 0 && pattern_matches(text, (size_t)count, got));
        got += (size_t)count;
    }
    assert_int_equal(park_then_cancel(sley_read(reader, text, KIB(64))), -ECANCELED);
    sley_stream_close(reader);
    sley_stream_close(writer);
}

static void pipes_and_sockets_block_for_a_child_and_not_for_the_loop(void **state)
{
    (void)state;
    int (*const kinds[])(sley_stream **, sley_stream **) = {sley_pipe, sley_stream_pair,
                                                            open_tcp_pair};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        sley_stream *reader, *writer;
        assert_int_equal(kinds[i](&reader, &writer), 0);
        assert_true(blocks_for_a_child(sley_stream_fd(reader)));
        assert_true(blocks_for_a_child(sley_stream_fd(writer)));
        assert_loop_does_not_block_on(reader, writer);
    }
}

/* With no descriptor to spare, as with no /proc, the child has to share sley's. */
static void pipe_that_cannot_be_reopened_blocks_for_a_child_and_not_for_the_loop(void **state)
{
    (void)state;
    if (!ON_GLIBC)
        skip_because("musl's posix_spawn needs a pipe");
    sley_stream *reader, *writer;
    assert_int_equal(sley_pipe(&reader, &writer), 0);
    sley_process_options options = {.input = {SLEY_STDIO_FD, .fd = sley_stream_fd(reader)},
                                    .output = {SLEY_STDIO_FD, .fd = sley_stream_fd(writer)}};
    assert_int_equal(wait_and_release(spawned_with_no_descriptor_to_spare(ARGV("true"), &options)),
                     0);
    assert_true(blocks(options.input.fd) && blocks(options.output.fd));
    assert_loop_does_not_block_on(reader, writer);
}

static void listener_blocks_for_a_child_until_the_loop_accepts_on_it(void **state)
{
    (void)state;
    sley_stream *s, *client;
    struct server server = server_open(LOOPBACK4, NULL);
    assert_true(blocks_for_a_child(sley_listener_fd(server.listener)));
    assert_int_equal(park_then_cancel(sley_accept(server.listener, &s)), -ECANCELED);
    assert_int_equal(sley_await(sley_all_ok(sley_accept(server.listener, &s),
                                            sley_connect(&client, server.address, NULL))),
                     0);
    assert_false(blocks(sley_listener_fd(server.listener)));
    sley_stream_close(s);
    sley_stream_close(client);
    server_close(&server);
}

static void descriptor_of_the_programs_own_keeps_its_mode(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe2(ends, O_NONBLOCK | O_CLOEXEC), 0);
    assert_false(blocks_for_a_child(ends[0]));
    close(ends[0]);
    close(ends[1]);
}

static void program_can_be_run_as_soon_as_its_stream_is_closed(void **state)
{
    (void)state;
    for (int round = 0; round < 20; round++) {
        sley_stream *s;
        sley_process *p;
        assert_int_equal(
            sley_await(sley_file_open_stream(&s, "script", O_WRONLY | O_CREAT | O_TRUNC, 0700)), 0);
        send_text(s, "#!/bin/sh\nexit 7\n");
        if (round == 0 && sley_process_spawn(&p, ARGV("./script"), NULL) == 0)
            (void)wait_and_release(p); /* Some kernels allow it. */
        else if (round == 0)
            assert_logged_once("still open for writing");
        sley_stream_close(s);
        assert_int_equal(wait_and_release(spawned(ARGV("./script"), NULL)), 7);
    }
}

RUN_TESTS(scratch_test(every_wait_yields_the_exit_code_or_the_signal),
          scratch_test(arguments_arrive_as_given_whatever_they_hold),
          scratch_test(environment_and_folder_arrive_as_given),
          scratch_test(relative_path_of_a_program_begins_in_its_folder),
          scratch_test(script_or_folder_that_cannot_run_names_its_cause),
          scratch_test(descriptor_that_may_be_inherited_is_so_only_on_request),
          scratch_test(ends_of_a_pipe_join_two_children),
          scratch_test(signal_reaches_what_is_left_of_a_group),

          scratch_test(failed_spawn_names_its_cause_and_leaves_nothing),
          scratch_test(pipes_carry_each_standard_stream),
          scratch_test(streams_may_be_given_merged_or_null),
          scratch_test(standard_descriptors_can_be_swapped_or_closed),
          scratch_test(child_starts_with_no_signal_blocked_ignored_or_watched),
          scratch_test(child_inherits_no_descriptor_that_it_was_not_given),
          scratch_test(released_child_is_reaped_without_a_loop_and_a_stranger_is_not),
          scratch_test(wait_works_with_no_descriptor_to_spare),
          scratch_test(lost_status_is_an_error_that_says_why),
          scratch_test(large_input_and_output_flow_at_once),
          scratch_test(output_past_the_limit_stops_the_command_or_is_counted),
          scratch_test(cancel_asks_first_and_keeps_the_last_words),
          scratch_test(cancel_kills_after_the_grace),
          scratch_test(cancel_reaches_the_whole_group_after_its_leader_has_gone),
          scratch_test(command_that_had_ended_before_its_cancel_gives_its_status),
          scratch_test(closing_the_loop_stops_a_command),
          scratch_test(command_is_copied_and_runs_only_if_it_is_started),
          scratch_test(pipes_and_sockets_block_for_a_child_and_not_for_the_loop),
          scratch_test(pipe_that_cannot_be_reopened_blocks_for_a_child_and_not_for_the_loop),
          scratch_test(listener_blocks_for_a_child_until_the_loop_accepts_on_it),
          scratch_test(descriptor_of_the_programs_own_keeps_its_mode),
          scratch_test(program_can_be_run_as_soon_as_its_stream_is_closed),
          scratch_test(two_pipes_cannot_share_a_place))
