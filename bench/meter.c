/* Times a case: after a warm-up, prints the CPU and wall nanoseconds of one operation.
 *
 * Laps are whole rounds of `count` operations, since the parties of a case move in waves.
 * With 0 for SECONDS there is no warm-up: the first round is timed, with the set-up. */
#include "case.h"

#include <pthread.h>

enum { SHORTEST_LAP_NS = 100000, WARM_UP_NS = 6 * MILLION, LONG_ROUND = 1000 };

bench_case given;
__thread long ops_left;

static int64_t length_ns, began, cpu_began;

static void add_lap(long ops, int64_t now)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int64_t first;
    static long total;
    pthread_mutex_lock(&lock);
    total += ops;
    first = first ? first : now;
    if (!began && (now - first >= WARM_UP_NS || given.count >= LONG_ROUND)) {
        total = 0;
        began = now;
        cpu_began = cpu_ns();
    } else if (began && now - began >= length_ns) {
        print_figure(average(cpu_ns() - cpu_began, total), "CPU ns");
        print_figure(average(now - began, total), "ns");
        _exit(0);
    }
    pthread_mutex_unlock(&lock);
}

void end_lap(void)
{
    static __thread long goal, reported, lap;
    static __thread int64_t last;
    long done = goal - ops_left;
    int64_t now = now_ns();
    if (!lap)
        lap = given.count;
    else if (now - last < SHORTEST_LAP_NS)
        lap *= 2;
    last = now;
    if (done >= given.count) {
        add_lap(done - reported, now);
        reported = done;
    }
    goal = done - done % given.count + lap;
    ops_left = goal - done;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s SHAPE,STYLE,COUNT,SIZE,THREADS SECONDS\n", argv[0]);
        return 2;
    }
    parse_case(&argv[1]);
    length_ns = (int64_t)(parse_number(argv[2]) * 1e9);
    alarm(60);
    if (!length_ns) {
        cpu_began = cpu_ns();
        began = now_ns();
    }
    run_given_case();
    return UNSUPPORTED;
}
