/* Runs each case in a child, and marks equal stretches of its work for callgrind and strace. */
#include "../case.h"

#include <sys/wait.h>

enum { MARKS = 4 }; /* The first ends the warm-up. */
enum { NS_FOR_A_READING = 100 };

bench_case given;
__thread long ops_left;

static long stretch;

/* Replaces libc's. Time slices and polls then fall on the same operations however slowly the
 * program runs. It starts decades ahead, so no timer that is handed to the kernel fires. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int clock_gettime(clockid_t clock, struct timespec *out)
{
    static int64_t now = INT64_C(1) << 60;
    (void)clock;
    now += NS_FOR_A_READING;
    *out = (struct timespec){now / 1000000000, now % 1000000000};
    return 0;
}

/* Both tools see this call, which nothing else makes. */
static void mark(void) { CHECK(getppid() > 0); }

void end_lap(void)
{
    static int marks;
    CHECK(ops_left == 0);
    mark();
    if (++marks == MARKS)
        _exit(0);
    ops_left = stretch;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fprintf(stderr, "usage: %s SHAPE,STYLE,COUNT,SIZE,THREADS,OPERATIONS...\n", argv[0]);
        return 2;
    }
    for (int i = 1; i < argc; i++) {
        parse_case(&argv[i]);
        ops_left = stretch = next_number(&argv[i]);
        pid_t child = fork();
        if (child == 0) {
            alarm(60);
            run_given_case();
            _exit(UNSUPPORTED);
        }
        int status;
        CHECK(child > 0 && waitpid(child, &status, 0) == child);
        if (status != 0) {
            fprintf(stderr, "%s ended with wait status %d\n", given.shape, status);
            return 1;
        }
        printf("%d\n", child);
        fflush(stdout);
    }
    return 0;
}
