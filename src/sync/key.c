/* Keyed waits. */
#include "core/loop/loop.h"
#include "core/op/op_info.h"

#include <sley/key.h>

typedef struct key_wait {
    sley_op op;
    sley__entry entry;
} key_wait;

static ssize_t wait_start(sley_op *op, sley_loop *loop)
{
    sley__entry *entry = &((key_wait *)op)->entry;
    sley__table_add(&loop->keys, entry, entry->key);
    return SLEY__PENDING;
}

static void wait_cancel(sley_op *op, sley_loop *loop)
{
    sley__table_remove(&loop->keys, &((key_wait *)op)->entry);
    sley__op_end(op, loop, -ECANCELED);
}

static void describe(const sley_op *op, sley__op_info *out)
{
    sley__op_info_add(out, "key %llu", (unsigned long long)((const key_wait *)op)->entry.key);
}

sley_op *sley_key_wait(uint64_t key)
{
    static const sley__op_class cls = {
        .name = "key_wait", .start = wait_start, .cancel = wait_cancel, .describe = describe};
    key_wait *self = sley__op_new(&cls, sizeof *self);
    if (self)
        self->entry.key = key;
    return (sley_op *)self;
}

size_t sley_key_notify(uint64_t key, ssize_t value)
{
    sley_loop *loop = sley__tls.loop;
    size_t woken = 0;
    for (sley__entry *entry; loop && (entry = sley__table_find(&loop->keys, key));) {
        bool last = entry->newer == entry;
        sley__table_remove(&loop->keys, entry);
        sley__op_end(&sley__container_of(entry, key_wait, entry)->op, loop, sley__result(value));
        woken++;
        if (last)
            break;
    }
    return woken;
}
