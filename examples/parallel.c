/* Runs shell commands, some at a time and each with a timeout: parallel JOBS SECONDS <COMMANDS */
#include <sley/sley.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST_LINE = 64 * 1024, MOST_OUTPUT = 1024 * 1024, MOST_JOBS = 10000 };

static sley_stream *in, *out;
static sley_semaphore slots;
static sley_ns time_limit;
static bool failed;

static void report(const char *command, ssize_t status, uint64_t dropped)
{
    if (status == -ETIMEDOUT)
        fprintf(stderr, "parallel: timed out: %s\n", command);
    else if (status < 0)
        fprintf(stderr, "parallel: %s: %s\n", sley_strerror(status), command);
    else if (status > SLEY_SIGNALLED)
        fprintf(stderr, "parallel: signal %zd: %s\n", status - SLEY_SIGNALLED, command);
    else if (status > 0)
        fprintf(stderr, "parallel: exit code %zd: %s\n", status, command);
    if (dropped != 0)
        fprintf(stderr, "parallel: output cut after 1 MiB: %s\n", command);
    failed |= status != 0 || dropped != 0;
}

/* A group, so that a timeout also stops what the shell has started. Writes never interleave, so
 * each command's output stays in one piece. */
static ssize_t run_job(void *command)
{
    sley_capture output = {.data = malloc(MOST_OUTPUT + 1), .capacity = MOST_OUTPUT + 1};
    sley_run_options options = {
        .process = {.input.kind = SLEY_STDIO_NULL, .errors.kind = SLEY_STDIO_MERGE, .group = true},
        .output = &output,
        .truncate = true,
        .grace = SLEY_S(1),
    };
    const char *argv[] = {"/bin/sh", "-c", command, NULL};
    sley_op *run = output.data ? sley_process_run(argv, &options) : NULL;
    ssize_t status = sley_await(sley_timeout(time_limit, run));
    report(command, status, output.dropped);
    sley_op *print = sley_sequence(sley_write(out, output.data, output.size), sley_flush(out));
    ssize_t printed = sley_await(sley_shield(SLEY_S(1), print));
    free(output.data);
    sley_semaphore_release(&slots, 1);
    return printed;
}

/* Drops any byte order mark and spaces before the command. */
static char *command_in(char *line)
{
    if (strncmp(line, "\xEF\xBB\xBF", 3) == 0)
        line += 3;
    return line + strspn(line, " \t");
}

static ssize_t start_jobs(void *arg)
{
    (void)arg;
    static char line[LONGEST_LINE];
    for (size_t number = 1;; number++) {
        ssize_t size = sley_await(sley_read_line(in, line, sizeof line));
        if (size == 0 || size == -ECANCELED)
            return size;
        const char *fault = size == -EMSGSIZE ? "it is longer than 64 KiB"
                            : size == -EILSEQ
                                ? "it has a zero byte: save the commands as UTF-8, not UTF-16"
                            : size < 0 ? sley_strerror(size)
                                       : NULL;
        if (fault) {
            fprintf(stderr, "parallel: stopping at line %zu: %s\n", number, fault);
            failed = true;
            return 0;
        }
        char *command = command_in(line);
        if (*command == '\0' || *command == '#')
            continue;
        ssize_t result = sley_await(sley_semaphore_acquire(&slots, 1));
        if (result >= 0)
            result = sley_start(sley_task_copy(run_job, command, strlen(command) + 1));
        if (result < 0)
            return result;
    }
}

/* 0 unless `text` is a number above 0 and up to `most`. */
static double number_in(const char *text, double most)
{
    char *end;
    double number = strtod(text, &end);
    return *end == '\0' && number > 0 && number <= most ? number : 0;
}

int main(int argc, char **argv)
{
    double jobs = argc == 3 ? number_in(argv[1], MOST_JOBS) : 0;
    time_limit = argc == 3 ? SLEY_S(number_in(argv[2], 1e9)) : 0;
    if (jobs < 1 || jobs != (int)jobs || time_limit == 0) {
        fprintf(stderr, "usage: parallel JOBS SECONDS <COMMANDS\n"
                        "JOBS is a whole number from 1 to 10000, and SECONDS a number above 0\n"
                        "for example: parallel 4 2.5 <commands.txt\n");
        return 2;
    }
    sley_semaphore_release(&slots, (size_t)jobs);
    sley_signals *signals = NULL;
    ssize_t signo = 0;
    ssize_t result = sley_stream_from_fd(&in, STDIN_FILENO);
    if (result >= 0)
        result = sley_stream_from_fd(&out, STDOUT_FILENO);
    if (result >= 0)
        result = sley_signals_create(&signals, (int[]){SIGINT, SIGTERM, SIGHUP}, 3);
    if (result >= 0)
        (void)sley_await(sley_any_of(sley_into(&result, sley_scope_ok(sley_task(start_jobs, NULL))),
                                     sley_into(&signo, sley_signals_wait(signals))));
    if (result < 0 && signo <= 0)
        fprintf(stderr, "parallel: cannot go on: %s\n", sley_strerror(result));
    sley_signals_destroy(signals);
    sley_stream_close(in);
    sley_stream_close(out);
    return signo > 0 ? 128 + (int)signo : result < 0 || failed;
}
