/* The simulation: virtual time, the network and its faults, pools, and the search over seeds. */
#include "aggregator_trial.h"
#include "support/datagrams.h"
#include "support/net.h"
#include "support/streams.h"
#include "support/workers.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define SERVER "10.0.0.1:80"
#define HOUR SLEY_S(3600)

static void simulate(int64_t seed)
{
    assert_int_equal(sley_loop_close(), 0);
    assert_int_equal(sley_loop_open(&(sley_loop_options){.backend = "sim", .seed = seed}), 0);
}

static int64_t search(sley_task_fn *test, void *arg, int64_t seeds)
{
    sley_loop_close();
    return sley_sim_search(test, arg,
                           &(sley_sim_search_options){.seeds = seeds, .no_repeats = true});
}

struct link {
    sley_listener *listener;
    sley_stream *client, *server;
};

static ssize_t link_open(struct link *l, const char *address)
{
    sley_socket_options from = {.local_address = address[0] == '1' ? "10.0.0.2:0" : NULL};
    *l = (struct link){0};
    check_equal(sley_listen(&l->listener, address, NULL), 0);
    return sley_await(sley_all_ok(sley_connect(&l->client, address, &from),
                                  sley_accept(l->listener, &l->server)));
}

static void link_close(struct link *l)
{
    sley_stream_close(l->client);
    sley_stream_close(l->server);
    sley_listener_close(l->listener);
}

/* ---- Time ---- */

static void sleep_of_an_hour_ends_at_once(void **state)
{
    (void)state;
    sley_ns real = steady_now();
    simulate(1);
    assert_string_equal(sley_loop_backend(sley_this_loop()), "sim");
    sley_ns steady = sley_now(), wall = sley_wall_now();
    assert_int_equal(run_in_task(sley_sleep(HOUR)), 0);
    assert_in_range(sley_now() - steady, HOUR, HOUR + SLEY_MS(1));
    assert_in_range(sley_wall_now() - wall, HOUR, HOUR + SLEY_MS(1));
    sley_loop_close();
    assert_int_equal(sley_sim_seed(), 0);
    assert_prompt(real);
}

static void busy_waits_see_time_pass(void **state)
{
    (void)state;
    simulate(1);
    ssize_t slept;
    start_into(&slept, sley_sleep(SLEY_MS(5)));
    while (slept == PENDING)
        sley_await(sley_yield());
    sley_ns until = sley_now() + SLEY_MS(1);
    while (sley_now() < until)
        continue;
    assert_int_equal(slept, 0);
}

static void steps_of_the_wall_clock_move_only_its_waits(void **state)
{
    (void)state;
    simulate(1);
    sley_ns start = sley_now();
    ssize_t on_wall, on_steady;
    start_into(&on_wall, sley_sleep_until_wall(sley_wall_now() + HOUR));
    start_into(&on_steady, sley_sleep(3 * HOUR));
    assert_int_equal(sley_sim_step_wall(-HOUR), 0);
    sley_await(sley_sleep(HOUR + SLEY_S(1)));
    assert_int_equal(on_wall, PENDING);
    assert_int_equal(sley_sim_step_wall(5 * HOUR), 0);
    sley_await(sley_sleep(SLEY_MS(1)));
    assert_int_equal(on_wall, 0);
    assert_int_equal(on_steady, PENDING);
    assert_int_equal(sley_sim_stall(4 * HOUR), 0);
    sley_run();
    assert_int_equal(on_steady, 0);
    assert_in_range(sley_now() - start, 5 * HOUR, 5 * HOUR + SLEY_S(2));
}

/* ---- One seed, one run ---- */

static void mix(uint64_t *digest, int64_t value)
{
    *digest = (*digest ^ (uint64_t)value) * UINT64_C(0x100000001b3) + 1;
}

struct transfer {
    const char *address;
    struct link link;
    bool dawdles;
    uint64_t digest;
    size_t received, short_reads;
};

static ssize_t read_all(void *arg)
{
    struct transfer *t = arg;
    char piece[1000];
    ssize_t size;
    while ((size = sley_await(sley_timeout(HOUR, sley_read(t->link.server, piece, sizeof piece)))) >
           0) {
        check(pattern_matches(piece, (size_t)size, t->received));
        if (t->dawdles && t->received % 512 == 0)
            nanosleep(&(struct timespec){.tv_nsec = SLEY_MS(6)}, NULL);
        t->received += (size_t)size;
        t->short_reads += size < 500;
        mix(&t->digest, size);
        mix(&t->digest, sley_now());
    }
    return size;
}

static ssize_t transfer(void *arg)
{
    enum { SIZE = 700 * 1000 };
    struct transfer *t = arg;
    sley_sim_set_faults(NULL, NULL, &(sley_sim_faults){.jitter = SLEY_MS(3), .loss = 0.2});
    t->received = 0;
    ssize_t result = link_open(&t->link, t->address);
    if (result == 0)
        result =
            sley_await(sley_all_ok(sley_sequence(sley_write(t->link.client, pattern_at(0), SIZE),
                                                 sley_stream_shutdown(t->link.client)),
                                   sley_task(read_all, t)));
    link_close(&t->link);
    return result < 0 ? result : t->received != SIZE;
}

static void streams_carry_every_byte_however_reads_split(void **state)
{
    (void)state;
    static const char *const addresses[] = {SERVER, "[fd00::1]:80", "unix:/no/such/folder/socket"};
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        struct transfer t = {.address = addresses[i]};
        assert_int_equal(search(transfer, &t, 10), 0);
        assert_true(t.short_reads > 10);
    }
}

static uint64_t digest_of(int64_t seed, bool dawdles)
{
    struct transfer t = {.address = SERVER, .dawdles = dawdles};
    simulate(seed);
    assert_int_equal(run_in_task(sley_task(transfer, &t)), 0);
    return t.digest;
}

static void same_seed_gives_the_same_run_however_slow_the_machine(void **state)
{
    (void)state;
    uint64_t digest = digest_of(5, false);
    assert_int_not_equal(digest_of(6, false), digest);
    assert_int_equal(digest_of(5, true), digest);
}

static ssize_t note_trial(void *digest)
{
    struct trial_counts counts = {0};
    ssize_t result = aggregator_trial(&counts);
    *(uint64_t *)digest = sley_sim_random(UINT64_MAX);
    mix(digest, sley_now());
    return result;
}

static void seed_runs_alike_alone_and_after_others(void **state)
{
    (void)state;
    uint64_t after_others, alone;
    assert_int_equal(search(note_trial, &after_others, 9), 0);
    sley_sim_search_options last = {.first_seed = 9, .seeds = 1};
    assert_int_equal(sley_sim_search(note_trial, &alone, &last), 0);
    assert_int_equal(alone, after_others);
}

/* ---- Faults ---- */

struct tally {
    int missing, repeated, overtaken;
    sley_ns quickest;
};

static struct tally send_datagrams(const sley_sim_faults *faults)
{
    enum { COUNT = 2000 };
    struct tally tally = {.missing = COUNT, .quickest = SLEY_FOREVER};
    bool seen[COUNT] = {0};
    sley_udp *from, *to;
    sley_addr address;
    simulate(3);
    assert_int_equal(sley_sim_set_faults("10.0.0.2", ":80", faults), 0);
    assert_int_equal(sley_sim_set_faults(SERVER, NULL, &(sley_sim_faults){.loss = 1}), 0);
    assert_int_equal(sley_udp_open(&from, "10.0.0.2:0", NULL), 0);
    assert_int_equal(sley_udp_open(&to, ":80", NULL), 0);
    assert_int_equal(sley_addr_parse(&address, SERVER), 0);
    sley_ns start = sley_now();
    for (int i = 0; i < COUNT; i++)
        assert_true(sley_await(sley_udp_send(from, &i, sizeof i, &address)) >= 0);
    for (int n, highest = 0;
         sley_await(sley_timeout(HOUR, sley_udp_recv(to, &n, sizeof n, NULL))) > 0;) {
        tally.quickest = tally.missing == COUNT ? sley_now() - start : tally.quickest;
        tally.missing -= !seen[n];
        tally.repeated += seen[n];
        tally.overtaken += n < highest;
        highest = n > highest ? n : highest;
        seen[n] = true;
    }
    sley_udp_close(from);
    sley_udp_close(to);
    return tally;
}

static void each_fault_befalls_its_share_of_datagrams(void **state)
{
    (void)state;
    struct tally t = send_datagrams(&(sley_sim_faults){.delay = SLEY_S(1), .jitter = SLEY_S(1)});
    assert_int_equal(t.missing + t.repeated + t.overtaken, 0);
    assert_in_range(t.quickest, SLEY_S(1), SLEY_MS(2001));
    t = send_datagrams(&(sley_sim_faults){.loss = 0.1});
    assert_in_range(t.missing, 150, 250);
    assert_int_equal(t.repeated + t.overtaken, 0);
    t = send_datagrams(&(sley_sim_faults){.duplication = 0.1});
    assert_in_range(t.repeated, 150, 250);
    assert_int_equal(t.missing + t.overtaken, 0);
    t = send_datagrams(&(sley_sim_faults){.reordering = 0.1});
    assert_in_range(t.overtaken, 150, 250);
    assert_int_equal(t.missing + t.repeated, 0);
}

static void absent_peers_refuse(void **state)
{
    (void)state;
    sley_stream *s;
    sley_udp *u;
    sley_addr address;
    char byte = 0;
    simulate(1);
    assert_int_equal(sley_await(sley_connect(&s, "localhost:80", NULL)), -ECONNREFUSED);
    assert_int_equal(sley_await(sley_connect(&s, "unix:/no/such/socket", NULL)), -ENOENT);
    assert_int_equal(sley_addr_parse(&address, "127.0.0.1:80"), 0);
    assert_int_equal(sley_udp_open(&u, NULL, NULL), 0);
    assert_int_equal(sley_udp_connect(u, &address), 0);
    assert_true(sley_await(sley_udp_send(u, &byte, 1, NULL)) >= 0);
    assert_int_equal(sley_await(sley_udp_recv(u, &byte, 1, NULL)), -ECONNREFUSED);
    sley_udp_close(u);
}

static void unix_datagrams_wait_for_room_and_none_is_lost(void **state)
{
    (void)state;
    enum { COUNT = 100 };
    static char piece[100 * 1000];
    sley_udp *a, *b;
    simulate(1);
    assert_int_equal(sley_udp_pair(&a, &b), 0);
    for (size_t i = 0; i < COUNT; i++)
        sley_start(sley_udp_send(a, pattern_at(i), sizeof piece, NULL));
    sley_await(sley_sleep(SLEY_S(1)));
    for (size_t i = 0; i < COUNT; i++) {
        assert_int_equal(sley_await(sley_udp_recv(b, piece, sizeof piece, NULL)), sizeof piece);
        assert_true(pattern_matches(piece, sizeof piece, i));
    }
    sley_udp_close(a);
    sley_udp_close(b);
}

static void partition_holds_bytes_until_it_heals_or_tcp_gives_up(void **state)
{
    (void)state;
    struct link l;
    char byte;
    simulate(1);
    assert_int_equal(link_open(&l, SERVER), 0);
    assert_int_equal(sley_sim_partition("10.0.0.1", "10.0.0.2"), 0);
    assert_int_equal(sley_await(sley_write(l.client, "a", 1)), 1);
    assert_int_equal(sley_await(sley_timeout(SLEY_S(60), sley_read(l.server, &byte, 1))),
                     -ETIMEDOUT);
    assert_int_equal(sley_sim_heal("10.0.0.2", NULL), 0);
    assert_int_equal(sley_await(sley_timeout(SLEY_S(1), sley_read(l.server, &byte, 1))), 1);

    assert_int_equal(sley_sim_partition(SERVER, NULL), 0);
    sley_ns start = sley_now();
    assert_int_equal(sley_await(sley_write(l.client, "b", 1)), 1);
    assert_int_equal(sley_await(sley_read(l.client, &byte, 1)), -ETIMEDOUT);
    assert_in_range(sley_now() - start, SLEY_S(900), SLEY_S(901));
    sley_stream *s;
    assert_int_equal(sley_await(sley_connect(&s, SERVER, NULL)), -ETIMEDOUT);
    link_close(&l);
}

static void resets_reach_both_ends(void **state)
{
    (void)state;
    for (int by_chance = 0; by_chance < 2; by_chance++) {
        struct link l;
        char byte;
        simulate(1);
        assert_int_equal(link_open(&l, SERVER), 0);
        assert_int_equal(sley_sim_reset(":81", NULL), 0);
        assert_int_equal(sley_await(sley_write(l.client, "a", 1)), 1);
        if (by_chance)
            assert_int_equal(sley_sim_set_faults(NULL, NULL, &(sley_sim_faults){.reset = 1}), 0);
        else
            assert_int_equal(sley_sim_reset(":80", NULL), 1);
        assert_int_equal(sley_await(sley_read(l.server, &byte, 1)), -ECONNRESET);
        assert_int_equal(sley_await(sley_read(l.client, &byte, 1)), -ECONNRESET);
        link_close(&l);
    }
}

static void aggregator_answers_rightly_on_a_bad_network(void **state)
{
    (void)state;
    enum { SEEDS = UNDER_SANITIZER ? 20 : 500 };
    struct trial_counts counts = {0};
    assert_int_equal(search(aggregator_trial, &counts, SEEDS), 0);
    assert_int_equal(counts.answers, SEEDS * TRIAL_REQUESTS);
    assert_true(counts.repeats > SEEDS && counts.timeouts > SEEDS);
}

/* ---- Lingering ---- */

/* Leaves more unsent than a slow peer takes in five minutes. */
static void open_and_stall(struct link *l)
{
    simulate(1);
    assert_int_equal(sley_sim_set_faults(NULL, NULL, &(sley_sim_faults){.whole_reads = true}), 0);
    assert_int_equal(link_open(l, SERVER), 0);
    assert_int_equal(sley_try_write(l->client, pattern_at(0), MIB(4)), MIB(4));
}

/* Gives what ends the input. */
static ssize_t read_slowly(void *stream)
{
    static char piece[KIB(64)];
    ssize_t size;
    while ((size = sley_await(sley_read(stream, piece, sizeof piece))) > 0)
        sley_await(sley_sleep(SLEY_S(7)));
    return size;
}

static void assert_gives_up(struct link *l, sley_ns after, const char *why)
{
    close_stream(&l->client);
    assert_int_equal(sley_await(sley_sleep(after - SLEY_MS(1))), 0);
    assert_int_equal(log_take(""), 0);
    assert_int_equal(sley_await(sley_sleep(SLEY_MS(200))), 0);
    assert_logged_once(why);
}

static void lingering_gives_up_after_30_s_without_progress(void **state)
{
    (void)state;
    struct link l;
    open_and_stall(&l);
    assert_gives_up(&l, SLEY_S(30), "bytes unsent: the peer took none for 30 s");
    assert_int_equal(run_in_task(sley_task(read_slowly, l.server)), -ECONNRESET);
    link_close(&l);
}

static void lingering_gives_up_after_five_minutes_of_slow_progress(void **state)
{
    (void)state;
    struct link l;
    open_and_stall(&l);
    sley_future *reading = sley_spawn(sley_task(read_slowly, l.server));
    assert_gives_up(&l, SLEY_S(300), "bytes unsent: the peer was too slow");
    assert_int_equal(join_and_release(reading), -ECONNRESET);
    link_close(&l);
}

enum { SLEEPERS = 100 };

/* The simulation wakes a thread up to 20 us late, and its ticks take time too. */
#define WAKE_UP SLEY_US(25)

struct sleeper {
    bool by_wall;
    sley_ns first, end, last_woken;
};

static ssize_t sleep_periodically(void *arg)
{
    struct sleeper *s = arg;
    check_equal(sley_await(sley_sleep_until(s->first)), 0);
    while (s->last_woken < s->end) {
        sley_ns began = sley_now();
        check_equal(sley_await(s->by_wall ? sley_sleep_until_wall(sley_wall_now() + SLEY_MS(1))
                                          : sley_sleep(SLEY_MS(1))),
                    0);
        s->last_woken = sley_now();
        sley_ns late = s->last_woken - began - SLEY_MS(1);
        check(late >= 0 && late < SLEY_US(100) + WAKE_UP);
    }
    return 0;
}

static void periodic_sleepers_soon_share_a_wake_up(void **state)
{
    (void)state;
    const size_t group_sizes[] = {1, 20};
    for (size_t way = 0; way < 2 * COUNT_OF(group_sizes); way++) {
        struct sleeper sleepers[SLEEPERS];
        size_t group = group_sizes[way / 2];
        simulate(1);
        sley_ns start = sley_now() + SLEY_MS(1);
        for (size_t i = 0; i < SLEEPERS; i++) {
            sleepers[i] = (struct sleeper){way % 2, start + SLEY_US(7) * (sley_ns)(i - i % group),
                                           start + SLEY_MS(30), 0};
            assert_int_equal(sley_start(sley_task(sleep_periodically, &sleepers[i])), 0);
        }
        assert_true(sley_run() > 0);
        sley_ns woken = sleepers[0].last_woken;
        for (size_t i = 0; i < SLEEPERS; i++)
            assert_in_range(sleepers[i].last_woken, woken - SLEY_US(20), woken + SLEY_US(20));
    }
}

static void time_that_has_passed_is_not_put_off_after_a_burst(void **state)
{
    (void)state;
    simulate(1);
    for (int earliest = 0; earliest < 2; earliest++) {
        sley_op *burst[10];
        sley_ns due = sley_wall_now() + SLEY_MS(1);
        for (size_t i = 0; i < COUNT_OF(burst); i++)
            burst[i] = sley_sleep_until_wall(due);
        assert_int_equal(sley_await(sley_all_of_n(burst, COUNT_OF(burst))), 0);
        sley_ns began = sley_wall_now();
        assert_int_equal(sley_await(sley_sleep_until_wall(earliest ? INT64_MIN : began)), 0);
        assert_in_range(sley_wall_now() - began, 0, WAKE_UP);
    }
}

static void lone_task_with_very_short_sleeps_is_not_delayed(void **state)
{
    (void)state;
    simulate(1);
    sley_future *other = sley_spawn(sley_sleep(HOUR));
    for (int i = 0; i < 100; i++) {
        sley_ns began = sley_now();
        assert_int_equal(sley_await(sley_sleep(SLEY_US(20))), 0);
        assert_in_range(sley_now() - began, SLEY_US(20), SLEY_US(20) + WAKE_UP);
    }
    assert_int_equal(sley_future_stop(other), -ECANCELED);
    sley_future_release(other);
}

static void linger_limit_outlasts_both_default_limits(void **state)
{
    (void)state;
    struct link l;
    open_and_stall(&l);
    assert_int_equal(sley_stream_set_linger(l.client, SLEY_S(400)), 0);
    assert_gives_up(&l, SLEY_S(400), "bytes unsent: the peer was too slow");
    link_close(&l);
}

struct last_words {
    int lines;
    sley_ns at;
};

/* The virtual clock ends with the loop, so it is read as the line is logged. */
static void note_last_words(const char *line, void *arg)
{
    struct last_words *words = arg;
    check(strstr(line, "bytes unsent: the peer was too slow"));
    words->lines++;
    words->at = sley_now();
}

/* The peer's last progress is made after the close began, so this is not the limit on a stall. */
static int close_loop_on_a_slow_peer(const char *close_first)
{
    struct link l;
    struct last_words words = {0};
    static char piece[KIB(256)];
    open_and_stall(&l);
    sley_sim_set_faults(NULL, NULL, &(sley_sim_faults){.delay = SLEY_S(10), .whole_reads = true});
    check_equal(sley_await(sley_read_exact(l.server, piece, sizeof piece)), sizeof piece);
    if (*close_first)
        close_stream(&l.client);
    sley_log_set_hook(note_last_words, &words);
    sley_ns start = sley_now();
    check_equal(sley_loop_close(), 0);
    check_equal(words.lines, 1);
    check(words.at - start >= SLEY_S(30) && words.at - start < SLEY_MS(30200));
    link_close(&l);
    return 0;
}

static void loop_close_waits_30_s_for_a_slow_peer(void **state)
{
    (void)state;
    assert_child_succeeds(close_loop_on_a_slow_peer, "");
    assert_child_succeeds(close_loop_on_a_slow_peer, "close first");
}

/* ---- Deadlocks ---- */

static void print_until_the_read(const char *line, void *unused)
{
    (void)unused;
    puts(line);
    if (strstr(line, SERVER)) {
        (void)fflush(stdout);
        _exit(0);
    }
}

static int read_what_nobody_sends(const char *arg)
{
    (void)arg;
    struct link l;
    char bytes[2];
    check_equal(sley_loop_open(&(sley_loop_options){.backend = "sim"}), 0);
    check_equal(link_open(&l, SERVER), 0);
    sley_sim_set_faults(NULL, NULL, &(sley_sim_faults){.delay = SLEY_S(60)});
    check_equal(sley_try_write(l.server, "a", 1), 1);
    sley_log_set_hook(print_until_the_read, NULL);
    sley_await(sley_read_exact(l.client, bytes, sizeof bytes));
    return 1;
}

static void wait_that_nothing_can_end_is_reported(void **state)
{
    (void)state;
    skip_if_emulated("has a thread of its own, so no process is idle");
    struct child child;
    run_in_child(&child, read_what_nobody_sends, "");
    assert_int_equal(child.exit_code, 0);
    assert_non_null(strstr(child.output, "deadlock: nothing can end these waits"));
}

static void notify(void *unused)
{
    (void)unused;
    sley_key_notify(9, 5);
}

static void *notify_late(void *executor)
{
    nanosleep(&(struct timespec){.tv_sec = 1, .tv_nsec = SLEY_MS(300)}, NULL);
    sley_post(executor, notify, NULL);
    return NULL;
}

static void wait_for_a_thread_is_no_deadlock_and_takes_no_time(void **state)
{
    (void)state;
    simulate(1);
    sley_ns start = sley_now();
    pthread_t thread = thread_start(notify_late, sley_loop_executor(sley_this_loop()));
    assert_int_equal(sley_await(sley_key_wait(9)), 5);
    thread_join(thread);
    assert_in_range(sley_now() - start, 0, SLEY_MS(1));
    assert_int_equal(log_take(""), 0);
}

/* ---- Pools ---- */

static void say(void *word) { trace("%s", (const char *)word); }

static ssize_t count_pool_orders(void *arg)
{
    int *in_order = arg;
    sley_pool *pool;
    sley_strand *strand;
    check_equal(sley_pool_create(&pool, 3), 0);
    check_equal(sley_strand_create(&strand, sley_pool_executor(pool)), 0);
    sley_executor *executors[] = {sley_pool_executor(pool), sley_strand_executor(strand)};
    for (size_t i = 0; i < 2; i++) {
        sley_post(executors[i], say, "a");
        sley_post(executors[i], say, "b");
        check_equal(sley_await(sley_pool_join(pool)), 0);
        in_order[i] += strcmp(trace_take(), "a b") == 0;
    }
    sley_strand_destroy(strand);
    sley_pool_destroy(pool);
    return 0;
}

static void seed_orders_a_pool_but_never_a_strand(void **state)
{
    (void)state;
    int in_order[2] = {0};
    size_t threads = thread_count();
    assert_int_equal(search(count_pool_orders, in_order, 100), 0);
    assert_in_range(in_order[0], 10, 90);
    assert_int_equal(in_order[1], 100);
    assert_true(thread_count() <= threads);
}

/* ---- Refusals ---- */

static ssize_t give_zero(void *arg)
{
    (void)arg;
    return 0;
}

#define assert_refused(result)                     \
    do {                                           \
        assert_int_equal((result), -ENOTSUP);      \
        assert_logged_once("cannot be simulated"); \
    } while (0)

static void what_cannot_be_simulated_is_refused(void **state)
{
    (void)state;
    sley_stream *a;
    sley_udp *u;
    int real[2];
    simulate(1);
    assert_refused(sley_await(sley_process_run((const char *[]){"true", NULL}, NULL)));
    assert_refused(sley_await(sley_connect(&a, "no-such-name.invalid:80", NULL)));
    assert_refused(sley_loop_fd(sley_this_loop()));
    assert_int_equal(sley_udp_open(&u, NULL, NULL), 0);
    assert_refused(sley_udp_allow_broadcast(u, true));
    assert_refused(sley_udp_join(u, "239.1.2.3", NULL));
    sley_udp_close(u);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, real), 0);
    assert_refused(sley_stream_from_fd(&a, real[0]));
    close(real[0]);
    close(real[1]);
}

static void must_not_be_called(int fd, int events, void *arg)
{
    (void)fd, (void)events, (void)arg;
    check(false);
}

static void real_sockets_are_neither_adopted_nor_awaited(void **state)
{
    (void)state;
    sley_addr bound;
    struct port port = listening_port(LOOPBACK4);
    int tcp = raw_connect(port.address), udp = plain_udp_open(LOOPBACK4, &bound);
    sley_stream *s;
    sley_listener *l;
    sley_udp *u;
    sley_watch *w;
    simulate(1);
    assert_refused(sley_stream_from_fd(&s, tcp));
    assert_refused(sley_listener_from_fd(&l, port.fd));
    assert_refused(sley_udp_from_fd(&u, udp));
    assert_refused(sley_await(sley_fd_wait(tcp, POLLOUT)));
    assert_refused(sley_watch_create(&w, tcp, POLLOUT, must_not_be_called, NULL));
    assert_int_equal(sley_watch_create(&w, tcp, 0, must_not_be_called, NULL), 0);
    assert_refused(sley_watch_modify(w, POLLOUT));
    sley_watch_destroy(w);
    assert_int_equal(close(tcp) | close(udp) | close(port.fd), 0);
}

static void real_sockets_from_an_earlier_loop_are_not_used(void **state)
{
    (void)state;
    char byte;
    struct udp_pair pair;
    struct connection c = connection_open();
    struct server server = server_open(LOOPBACK4, NULL);
    int caller = raw_connect(server.address);
    sley_stream *accepted;
    udp_pair_open(&pair, LOOPBACK4);
    plain_udp_send(pair.peer, "a", 1);
    raw_send(c.peer, "a");
    simulate(1);
    check_equal(sley_await(sley_accept(server.listener, &accepted)), -ENOTSUP);
    check_equal(sley_await(sley_udp_recv(pair.u, &byte, 1, NULL)), -ENOTSUP);
    check_equal(sley_await(sley_sequence(sley_udp_send(pair.u, "a", 1, &pair.peer_addr),
                                         sley_udp_flush(pair.u))),
                -ENOTSUP);
    check_equal(sley_await(sley_read(c.stream, &byte, 1)), -ENOTSUP);
    check_equal(sley_await(sley_sequence(sley_write(c.stream, "a", 1), sley_flush(c.stream))),
                -ENOTSUP);
    check(log_take("cannot be simulated") >= 4);
    check_equal(log_take("dropped 1 datagram"), 1);
    check(!raw_ready(c.peer, POLLIN));
    assert_no_datagram(pair.peer);
    close(caller);
    udp_pair_close(&pair);
    server_close(&server);
    connection_close(&c);
}

static void simulated_sockets_are_not_the_kernels(void **state)
{
    (void)state;
    struct link l;
    simulate(1);
    size_t descriptors = open_descriptor_count();
    assert_int_equal(link_open(&l, "[::1]:80"), 0);
    assert_int_equal(open_descriptor_count(), descriptors);
    assert_int_equal(write(sley_stream_fd(l.client), "a", 1), -1);
    link_close(&l);
}

static void *open_socket_on_thread(void *result)
{
    sley_udp *u;
    sley_stream *s;
    check(sley_sim_offline());
    check_equal(sley_await(sley_connect(&s, "localhost:80", NULL)), -ENOTSUP);
    *(int *)result = sley_udp_open(&u, "127.0.0.1:0", NULL);
    return NULL;
}

static int use_sim_before_any_loop(const char *arg)
{
    (void)arg;
    int result = 0;
    sley_udp *u;
    check_equal(sley_sim_seed(), 42);
    check_equal(sley_udp_open(&u, SERVER, NULL), 0);
    check_equal(sley_loop_open(&(sley_loop_options){.stack_size = 1 << 20}), 0);
    check_equal(sley_await(sley_timeout(HOUR, sley_udp_recv(u, &result, 1, NULL))), -ETIMEDOUT);
    thread_join(thread_start(open_socket_on_thread, &result));
    check_equal(result, -ENOTSUP);
    sley_udp_close(u);
    return 0;
}

static void variable_simulates_the_main_thread_and_bars_the_others(void **state)
{
    (void)state;
    setenv("SLEY_BACKEND", "sim", 1);
    setenv("SLEY_SEED", "42", 1);
    assert_child_succeeds(use_sim_before_any_loop, "");
    unsetenv("SLEY_SEED");
    unsetenv("SLEY_BACKEND");
}

static void bad_input_is_named(void **state)
{
    (void)state;
    assert_int_equal(sley_sim_partition(NULL, NULL), -ENOTSUP);
    assert_logged_once("needs a simulation");
    assert_int_equal(sley_sim_search(give_zero, NULL, NULL), -EBUSY);
    assert_logged_once("sley_loop_close");
    assert_int_equal(search(give_zero, NULL, -1), -EINVAL);
    assert_logged_once("seeds from 1");
    assert_int_equal(sley_loop_open(&(sley_loop_options){.backend = "epoll", .seed = 1}), -EINVAL);
    assert_logged_once("a seed has no effect");
    simulate(1);
    assert_int_equal(sley_sim_set_faults(NULL, NULL, &(sley_sim_faults){.loss = 10}), -EINVAL);
    assert_logged_once("chances from 0 to 1");
    assert_int_equal(sley_sim_partition("server", NULL), -EINVAL);
    assert_logged_once("server");
    assert_int_equal(sley_sim_step_wall(INT64_MIN), -EINVAL);
    assert_logged_once("1970");
}

/* ---- The search ---- */

struct runs {
    int runs;
    sley_listener *listeners[7]; /* Left open, which must not keep the next seed from the port. */
};

static ssize_t fail_from_the_seventh(void *arg)
{
    struct runs *seen = arg;
    seen->runs++;
    check_equal(sley_listen(&seen->listeners[sley_sim_seed() - 1], SERVER, NULL), 0);
    return sley_sim_seed() >= 7 ? -EPROTO : 0;
}

static void search_stops_at_the_first_failure_and_replays_it(void **state)
{
    (void)state;
    struct runs seen = {0};
    assert_int_equal(search(fail_from_the_seventh, &seen, 100), 7);
    assert_int_equal(seen.runs, 7);
    assert_logged_once("replay it with: SLEY_SEED=7 ");
    for (size_t i = 0; i < 7; i++)
        sley_listener_close(seen.listeners[i]);
    setenv("SLEY_SEED", "7", 1);
    assert_int_equal(search(fail_from_the_seventh, &seen, 100), 7);
    unsetenv("SLEY_SEED");
    assert_int_equal(seen.runs, 8);
    assert_logged_once("seed 7 failed: Protocol error");
    sley_listener_close(seen.listeners[6]);
}

static ssize_t wait_in_vain(void *arg)
{
    (void)arg;
    sley_event never = {0};
    return sley_sim_seed() < 3 ? 0 : sley_await(sley_event_wait(&never));
}

static void run_that_never_ends_is_a_failure(void **state)
{
    (void)state;
    assert_int_equal(search(wait_in_vain, NULL, 10), 3);
    assert_logged_once("seed 3 did not end");
}

static ssize_t cancel_and_clean_up(void *arg)
{
    (void)arg;
    sley_scope_cancel(0);
    return sley_await(sley_shield(SLEY_FOREVER, sley_sleep(SLEY_S(1))));
}

static void run_that_cancels_its_scope_is_waited_for(void **state)
{
    (void)state;
    assert_int_equal(search(cancel_and_clean_up, NULL, 3), 0);
}

static ssize_t abort_at_the_fourth(void *arg)
{
    (void)arg;
    if (sley_sim_seed() == 4)
        abort();
    return 0;
}

static int search_until_abort(const char *arg)
{
    (void)arg;
    return (int)search(abort_at_the_fourth, NULL, 10);
}

static void crash_names_its_seed_and_quotes_the_command(void **state)
{
    (void)state;
    struct child child;
    run_in_child(&child, search_until_abort, "it's $x");
    assert_int_equal(child.signal, SIGABRT);
    assert_non_null(strstr(child.output, "seed 4 crashed; replay it with: SLEY_SEED=4 "));
    assert_non_null(strstr(child.output, HAS_POSIX ? " 'it'\\''s $x'" : " \"it's $x\""));
}

struct rivalry {
    sley_executor *pool;
    atomic_int began, over;
};

static void *vie_for_the_pool(void *arg)
{
    struct rivalry *r = arg;
    for (count_up(&r->began); !atomic_load(&r->over); sley_work_end(r->pool))
        sley_work_begin(r->pool);
    return NULL;
}

/* A pause between tries for the pool's lock must not go by a clock that stands still. */
static void simulated_thread_posts_to_a_real_pool_that_is_in_demand(void **state)
{
    (void)state;
    enum { POSTS = 20000, BURST = 200 };
    sley_pool *pool = pool_of(1);
    struct rivalry r = {.pool = sley_pool_executor(pool)};
    pthread_t rival = thread_start(vie_for_the_pool, &r);
    block_until(&r.began, 1);
    simulate(1);
    atomic_int ran = 0;
    int refused = 0;
    for (int i = 0; i < POSTS; i++) {
        refused += sley_post(r.pool, count_up, &ran) != 0;
        if (i % BURST == 0) /* On a shared CPU, waking interrupts the rival inside the lock. */
            nanosleep(&(struct timespec){.tv_nsec = SLEY_US(200)}, NULL);
    }
    count_up(&r.over);
    thread_join(rival);
    pool_finish(pool);
    assert_int_equal(refused, 0);
    assert_int_equal(atomic_load(&ran), POSTS);
}

static void stop_pool(void *pool)
{
    trace("stop");
    sley_pool_stop(pool);
}

static void attached_thread_serves_a_pool_until_it_is_stopped(void **state)
{
    (void)state;
    simulate(1);
    sley_pool *pool = pool_of(0);
    assert_int_equal(sley_post(sley_pool_executor(pool), stop_pool, pool), 0);
    assert_int_equal(sley_await(sley_sleep(HOUR)), 0);
    assert_trace("");
    assert_true(sley_pool_attach(pool) > 0);
    assert_trace("stop");

    assert_int_equal(sley_post(sley_pool_executor(pool), note, "left"), 0);
    assert_int_equal(sley_await(sley_pool_join(pool)), 0);
    assert_trace("");
    sley_pool_destroy(pool);
    assert_trace("left");
}

struct chain {
    sley_executor *executor;
    int refusal;
};

static void post_again(void *arg)
{
    struct chain *chain = arg;
    check_equal(sley_sim_stall(SLEY_MS(10)), 0);
    chain->refusal = sley_post(chain->executor, post_again, chain);
}

static void destroying_a_pool_cuts_an_endless_chain_of_callbacks(void **state)
{
    (void)state;
    simulate(1);
    sley_pool *pool = pool_of(2);
    struct chain chain = {.executor = sley_pool_executor(pool)};
    assert_int_equal(sley_post(chain.executor, post_again, &chain), 0);
    sley_pool_destroy(pool);
    assert_int_equal(chain.refusal, -ESHUTDOWN);
    assert_logged_once("the executor is closed");
}

static void controls_refuse_what_cannot_be_simulated(void **state)
{
    (void)state;
    assert_int_equal(sley_sim_step_wall(1), -ENOTSUP);
    assert_int_equal(sley_sim_stall(1), -ENOTSUP);
    assert_int_equal(sley_sim_set_faults(NULL, NULL, NULL), -ENOTSUP);
    assert_int_equal(log_take("needs a simulation"), 3);
    simulate(1);
    assert_int_equal(sley_sim_stall(-1), -EINVAL);
    assert_logged_once("backwards");
    assert_int_equal(sley_sim_partition("unix:/run/a", NULL), -EINVAL);
    assert_logged_once("Unix sockets have no faults");
}

RUN_TESTS(cmocka_unit_test(sleep_of_an_hour_ends_at_once),
          cmocka_unit_test(busy_waits_see_time_pass),
          cmocka_unit_test(steps_of_the_wall_clock_move_only_its_waits),
          cmocka_unit_test(streams_carry_every_byte_however_reads_split),
          cmocka_unit_test(same_seed_gives_the_same_run_however_slow_the_machine),
          cmocka_unit_test(seed_runs_alike_alone_and_after_others),
          cmocka_unit_test(each_fault_befalls_its_share_of_datagrams),
          cmocka_unit_test(absent_peers_refuse),
          cmocka_unit_test(unix_datagrams_wait_for_room_and_none_is_lost),
          cmocka_unit_test(partition_holds_bytes_until_it_heals_or_tcp_gives_up),
          cmocka_unit_test(resets_reach_both_ends),
          cmocka_unit_test(aggregator_answers_rightly_on_a_bad_network),
          cmocka_unit_test(lingering_gives_up_after_30_s_without_progress),
          cmocka_unit_test(lingering_gives_up_after_five_minutes_of_slow_progress),
          cmocka_unit_test(periodic_sleepers_soon_share_a_wake_up),
          cmocka_unit_test(time_that_has_passed_is_not_put_off_after_a_burst),
          cmocka_unit_test(lone_task_with_very_short_sleeps_is_not_delayed),
          cmocka_unit_test(linger_limit_outlasts_both_default_limits),
          cmocka_unit_test(loop_close_waits_30_s_for_a_slow_peer),
          cmocka_unit_test(wait_that_nothing_can_end_is_reported),
          cmocka_unit_test(wait_for_a_thread_is_no_deadlock_and_takes_no_time),
          cmocka_unit_test(real_sockets_are_neither_adopted_nor_awaited),
          cmocka_unit_test(real_sockets_from_an_earlier_loop_are_not_used),
          cmocka_unit_test(seed_orders_a_pool_but_never_a_strand),
          cmocka_unit_test(what_cannot_be_simulated_is_refused),
          cmocka_unit_test(simulated_sockets_are_not_the_kernels),
          cmocka_unit_test(variable_simulates_the_main_thread_and_bars_the_others),
          cmocka_unit_test(bad_input_is_named),
          cmocka_unit_test(search_stops_at_the_first_failure_and_replays_it),
          cmocka_unit_test(run_that_never_ends_is_a_failure),
          cmocka_unit_test(run_that_cancels_its_scope_is_waited_for),
          cmocka_unit_test(crash_names_its_seed_and_quotes_the_command),
          cmocka_unit_test(simulated_thread_posts_to_a_real_pool_that_is_in_demand),
          cmocka_unit_test(attached_thread_serves_a_pool_until_it_is_stopped),
          cmocka_unit_test(destroying_a_pool_cuts_an_endless_chain_of_callbacks),
          cmocka_unit_test(controls_refuse_what_cannot_be_simulated))
