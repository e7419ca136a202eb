/* The stream conformance suite over a file, which one stream writes and another reads. */
#include "support/conformance/conformance.h"

#include <stdlib.h>
#include <unistd.h>

static int open_file_pair(sley_stream **writer, sley_stream **reader)
{
    char *path;
    sley_file *file;
    assert_int_equal(sley_await(sley_file_open_temp(&file, &path, NULL, "sley-test-")), 0);
    assert_int_equal(sley_await(sley_file_close(file)), 0);
    ssize_t result = sley_await(sley_all_of(sley_file_open_stream(writer, path, O_WRONLY, 0),
                                            sley_file_open_stream(reader, path, O_RDONLY, 0)));
    unlink(path);
    free(path);
    return (int)result;
}

/* A file has no back-pressure, and its reader meets the end instead of waiting for the writer. */
static const char *const tests_that_read_after_writing[] = {
    "read_gives_what_has_arrived_up_to_its_capacity",
    "read_that_is_never_run_takes_nothing",
    "read_into_no_room_is_refused_rather_than_taken_for_the_end",
    "asking_for_no_bytes_does_not_wait",
    "handler_runs_later_even_if_the_bytes_are_already_there",
    "full_buffer_without_a_delimiter_fails_without_waiting_for_more",
    "lines_of_one_write_are_read_one_by_one",
    "peek_lends_input_until_it_is_consumed",
    "consuming_more_than_is_there_takes_nothing",
    "every_kind_of_read_gives_zero_at_a_clean_end_again_and_again",
    "ops_that_were_made_before_the_close_fail",
    "reads_that_are_always_ready_starve_neither_timers_nor_tasks",
    "peeks_that_are_always_ready_let_others_run",
    "unbind_whose_rival_is_always_ready_wins",
    "empty_writes_succeed_and_do_not_end_the_stream",
    "write_too_large_to_count_is_refused",
    "unsent_counts_output_until_the_kernel_has_it",
    NULL,
};

int main(int argc, char **argv)
{
    static const struct stream_kind file = {open_file_pair, .only = tests_that_read_after_writing};
    return run_stream_conformance(&file, argc, argv);
}
