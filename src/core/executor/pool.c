/* The calls of sley/pool.h: checks their arguments, and passes them to the pool's own ops. */
#include "core/executor/pool.h"

#include "core/loop/turn.h"
#include "platform/io/executors.h"

#include <sley/library.h>

enum { MOST_THREADS = 4096 };

static bool is_given(const void *pointer, const char *call)
{
    if (!pointer)
        sley_log("%s was given NULL in place of a pool", call);
    return pointer;
}

bool sley__pool_holds_caller(const sley_pool *pool, const char *call)
{
    bool inside = sley_running_in(&pool->executor);
    if (inside)
        sley_log("%s would wait for its own caller: use it from outside the pool", call);
    return inside;
}

int sley_pool_create(sley_pool **out, int threads)
{
    if (!is_given(out, __func__))
        return -EINVAL;
    *out = NULL;
    if (threads < -1 || threads > MOST_THREADS) {
        sley_log("a pool cannot have %d threads: give 0 to %d, or -1 for one for each CPU", threads,
                 MOST_THREADS);
        return -EINVAL;
    }
    return sley__tls.io->executors->create_pool(out, threads);
}

sley_executor *sley_pool_executor(sley_pool *pool) { return (sley_executor *)pool; }

ssize_t sley_pool_attach(sley_pool *pool)
{
    if (!is_given(pool, __func__))
        return -EINVAL;
    sley_loop *loop = sley_this_loop();
    if (!loop)
        return -ENOMEM;
    if (!sley__loop_may_run(loop, __func__))
        return -EDEADLK;
    return pool->ops->attach(pool);
}

sley_op *sley_pool_join(sley_pool *pool)
{
    return is_given(pool, __func__) ? pool->ops->join(pool) : sley__op_ready(-EINVAL);
}

void sley_pool_stop(sley_pool *pool)
{
    if (pool)
        pool->ops->stop(pool);
}

void sley_pool_destroy(sley_pool *pool)
{
    if (!pool || sley__pool_holds_caller(pool, __func__))
        return;
    if (sley__tls.loop) /* Or it would wait for what the caller itself has deferred. */
        sley__turn_leave(sley__tls.loop);
    pool->ops->destroy(pool);
}
