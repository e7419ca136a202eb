/* A simulated world's life, its clocks and its random numbers. */
#include "platform/sim/world.h"

#include "platform/io/clock.h"

#include <sley/library.h>

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#define FIRST_STEADY SLEY_S(1000)
#define FIRST_WALL SLEY_S(1893456000) /* 2030-01-01. */

/* Descriptors that outlive their world must not name another's sockets. */
static atomic_uint numbers_spent;

int sley__sim_refuse(const char *what)
{
    sley_log("%s cannot be simulated: leave it out, or use the back end io_uring or epoll", what);
    return -ENOTSUP;
}

bool sley_sim_offline(void) { return sley__tls.io->offline; }

/* ---- Random numbers ---- */

/* SplitMix64. */
static uint64_t draw(void)
{
    uint64_t z = sley__sim->random += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

int64_t sley_sim_seed(void) { return sley__sim ? sley__sim->seed : 0; }

uint64_t sley_sim_random(uint64_t bound) { return sley__sim && bound ? draw() % bound : 0; }

bool sley__sim_chance(double chance)
{
    return chance > 0 && (double)(draw() >> 11) * 0x1p-53 < chance;
}

/* ---- Timers: a skew heap ---- */

static bool precedes(const sley__sim_timer *a, const sley__sim_timer *b)
{
    return a->at != b->at ? a->at < b->at : a->number < b->number;
}

static sley__sim_timer *merge(sley__sim_timer *a, sley__sim_timer *b)
{
    sley__sim_timer *root, **slot = &root;
    while (a && b) {
        sley__sim_timer *first = precedes(a, b) ? a : b;
        b = first == a ? b : a;
        a = first->right;
        first->right = first->left;
        *slot = first;
        slot = &first->left;
    }
    *slot = a ? a : b;
    return root;
}

void sley__sim_schedule(sley__sim_timer *timer, sley_ns at, void (*fire)(sley__sim_timer *))
{
    *timer = (sley__sim_timer){.at = at, .number = sley__sim->serials++, .fire = fire};
    sley__sim->timers = merge(sley__sim->timers, timer);
}

/* ---- Time ---- */

sley_ns sley__sim_now(void) { return sley__sim->now; }

static sley_ns wall_now(void) { return sley__sim->now + sley__sim->wall_offset; }

enum { CLOCK_READ_NS = 25 };

static sley_ns steady_for_user(void)
{
    sley__sim_pass(CLOCK_READ_NS);
    return sley__sim_now();
}

static sley_ns wall_for_user(void)
{
    sley__sim_pass(CLOCK_READ_NS);
    return wall_now();
}

const sley__clocks sley__sim_clocks = {
    .steady = sley__sim_now,
    .wall = wall_now,
    .coarse = sley__sim_now,
    .thread_cpu = sley__sim_now,
    .steady_for_user = steady_for_user,
    .wall_for_user = wall_for_user,
    .is_virtual = true,
};

static const sley__sim_socket *wall_timer_at(sley__link *link)
{
    return sley__container_of(link, sley__sim_socket, bound_link);
}

sley_ns sley__sim_next(void)
{
    const sley__world *w = sley__sim;
    sley_ns next = w->timers ? w->timers->at : SLEY_FOREVER;
    sley__list_for_each (link, &w->wall_timers) {
        sley_ns utc = wall_timer_at(link)->wall_due;
        sley_ns due = utc < SLEY__SIM_END_OF_TIME ? utc - w->wall_offset : SLEY_FOREVER;
        if (due > w->now && due < next)
            next = due;
    }
    return next;
}

void sley__sim_pass(sley_ns duration)
{
    sley__world *w = sley__sim;
    sley_ns left = SLEY__SIM_END_OF_TIME - w->now;
    sley_ns until = w->now + (duration < left ? duration : left);
    for (sley__sim_timer *next; (next = w->timers) && next->at <= until;) {
        w->timers = merge(next->left, next->right);
        if (next->at > w->now)
            w->now = next->at;
        next->fire(next);
    }
    w->now = until;
    sley__list_for_each (link, &w->wall_timers)
        if (wall_timer_at(link)->wall_due <= wall_now())
            sley__sim_mark_changed(wall_timer_at(link)->fd);
}

int sley__sim_wall_timer_open(void)
{
    int fd = sley__sim_open(AF_UNSPEC, SLEY__SIM_WALL_TIMER);
    if (fd >= 0) {
        sley__list_push(&sley__sim->wall_timers, &sley__sim_socket_at(fd)->bound_link);
        sley__sim_wall_timer_set(fd, SLEY_FOREVER);
    }
    return fd;
}

void sley__sim_wall_timer_set(int fd, sley_ns utc)
{
    sley__sim_socket_at(fd)->wall_due = utc > 0 ? utc : 0;
}

/* ---- Life ---- */

sley__world *sley__world_create(int64_t seed)
{
    enum { NESTED = 1 << 29, MOST_SPENT = 1 << 28, MOST_SOCKETS = 1 << 24 };
    sley__world *w = calloc(1, sizeof *w);
    if (!w)
        return NULL;
    w->seed = seed;
    w->random = (uint64_t)seed * UINT64_C(0xd1342543de82ef95);
    w->now = FIRST_STEADY;
    w->most_sockets = MOST_SOCKETS;
    sley__sim_scheduler_init(&w->scheduler);
    w->wall_offset = FIRST_WALL - FIRST_STEADY;
    w->first_fd = SLEY__SIM_FIRST_FD + (sley__sim ? NESTED : 0) + (int)(numbers_spent % MOST_SPENT);
    return w;
}

void sley__world_enter(sley__world *world)
{
    sley__sim = world;
    sley__tls.io = world ? &sley__sim_io : &sley__default_io;
}

void sley__sim_free_all(sley__list *list)
{
    for (sley__link *link; (link = sley__list_pop(list));)
        free(link);
}

void sley__world_destroy(sley__world *world)
{
    if (world->open_count > 0)
        numbers_spent += (unsigned)world->capacity;
    for (size_t i = 0; i < world->capacity; i++) {
        sley__sim_socket *s = world->sockets[i];
        if (s && s->type == SOCK_DGRAM)
            sley__sim_free_all(&s->queue);
        if (s)
            free(s->arrivals);
        free(s);
    }
    free((void *)world->sockets);
    sley__sim_streams_free(world);
    sley__table_free(&world->paths);
    sley__sim_free_all(&world->in_flight);
    sley__sim_free_all(&world->locals);
    sley__table_free(&world->hosts_by_name);
    sley__sim_free_all(&world->hosts);
    sley__sim_free_all(&world->rules);
    sley__sim_free_all(&world->partitions);
    free(world);
}
