/* Decides whether a thread's loop is simulated, and in which world. */
#include "platform/host/fork.h"
#include "platform/host/thread.h"
#include "platform/io/backend.h"
#include "platform/sim/world.h"

#include <sley/library.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define SEEDS "give a whole number from 1 to 9223372036854775807"

/* With SLEY_BACKEND=sim, the main thread is in this world from its start and between its loops: a
 * program may read the clock and open sockets before it has one. */
static sley__thread_key lasting_key;

static sley__world *lasting_world(void) { return sley__thread_key_get(lasting_key); }

/* The system's table as it was before it went offline, for loops that ask for a real back end. */
static sley__io online_io;

int64_t sley__seed_from_environment(void)
{
    static const char spaces[] = " \t\r\n";
    const char *text = getenv("SLEY_SEED");
    if (!text || text[strspn(text, spaces)] == '\0')
        return 0;
    char *end;
    errno = 0;
    int64_t seed = strtoll(text, &end, strpbrk(text, "xX") ? 16 : 10);
    if (errno == 0 && seed > 0 && end[strspn(end, spaces)] == '\0')
        return seed;
    sley_log("SLEY_SEED=%s is no seed: " SEEDS, text);
    return -EINVAL;
}

static int enter_new_world(int64_t seed)
{
    if (seed < 0)
        sley_log("%lld is no seed: " SEEDS, (long long)seed);
    if (seed == 0)
        seed = sley__seed_from_environment();
    if (seed < 0)
        return -EINVAL;
    sley__world *world = sley__world_create(seed ? seed : 1);
    if (!world)
        return -ENOMEM;
    sley__world_enter(world);
    return 0;
}

static bool on_simulated_thread(void)
{
    return sley__sim && sley__sim->scheduler.running != &sley__sim->scheduler.first;
}

int sley__io_choose(const sley_loop_options *options)
{
    if (on_simulated_thread()) {
        bool stays = !options->backend || sley__backend_name_is(options->backend, "sim");
        return stays && !options->seed ? 0 : sley__sim_refuse("a thread's own back end or seed");
    }
    const char *name = options->backend ? options->backend : getenv("SLEY_BACKEND");
    if (!sley__backend_name_is(name, "sim")) {
        if (options->seed) {
            sley_log("a seed has no effect but on the back end sim: set `backend` to \"sim\"");
            return -EINVAL;
        }
        sley__world_enter(NULL);
        if (sley__default_io.offline)
            sley__tls.io = &online_io;
        return 0;
    }
    if (lasting_world() && !options->seed)
        return 0;
    /* A second thread could reach none of the first one's sockets, so it gets no world unasked. */
    if (sley__default_io.offline && !options->backend && !options->seed)
        return 0;
    return enter_new_world(options->seed);
}

void sley__io_reset(void)
{
    sley__world *world = sley__sim, *lasting = lasting_world();
    if (on_simulated_thread())
        return;
    if (world && world != lasting)
        sley__sim_end_threads();
    sley__world_enter(lasting);
    if (world && world != lasting)
        sley__world_destroy(world);
}

static void enter_lasting_world(void)
{
    if (enter_new_world(0) == 0)
        (void)sley__thread_key_set(lasting_key, sley__sim);
}

__attribute__((constructor(101))) static void heed_environment(void)
{
    sley__thread_key_create(&lasting_key, NULL);
    if (!sley__backend_name_is(getenv("SLEY_BACKEND"), "sim"))
        return;
    online_io = sley__default_io;
    sley__sim_take_offline(&sley__default_io);
    enter_lasting_world();
}

/* In a forked child. A world that has threads is kept, since the child may be running on one. */
static void drop_inherited(sley__world *world)
{
    static sley__list kept;
    if (world && sley__sim_has_threads(&world->scheduler))
        sley__list_push(&kept, &world->link);
    else if (world)
        sley__world_destroy(world);
}

/* The sockets are the parent's, and so are the requests that they hold. */
static void start_afresh(void)
{
    sley__world *present = sley__sim, *inherited = lasting_world();
    (void)sley__thread_key_set(lasting_key, NULL);
    sley__world_enter(NULL);
    drop_inherited(inherited);
    if (present != inherited)
        drop_inherited(present);
    if (inherited)
        enter_lasting_world();
}

SLEY__AT_FORK(NULL, NULL, start_afresh)
