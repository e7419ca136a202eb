/* Passes a stream's output down through its layers, joining the small writes of a tick. */
#include "io/layer/layer.h"

#include "platform/host/fork.h"
#include "platform/io/threads.h"

#include <stdlib.h>

enum { ANSWER_LIMIT = 1024 * 1024 };

#define EXIT_WAIT_LIMIT SLEY_S(1)

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

/* ---- Encoding ---- */

static int encode(sley_layer *layer, const char *data, size_t size)
{
    sley_stream *s = layer->stream;
    for (size_t step; size != 0 && s->layers->failure == 0; data += step, size -= step) {
        step = smaller(size, SLEY_LAYER_PIECE);
        int status =
            layer->cls->encode ? layer->cls->encode(layer, layer->state, data, step) : -ENOTSUP;
        if (status == -EAGAIN && layer->cls->handshake) {
            s->layers->stalled += !layer->stalled;
            layer->stalled = true;
        } else if (status < 0) {
            (void)sley__layers_fail(s, status);
        }
    }
    return s->layers->failure;
}

/* Counts `size` against the limit. The count starts again once the earlier answers are being sent.
 */
static bool may_answer(const sley_stream *s, size_t size)
{
    sley__layers *all = s->layers;
    if (s->sent > all->answers_begin || all->answers == 0) {
        all->answers_begin = s->sent + s->output.size;
        all->answers = 0;
    }
    all->answers += size;
    return all->answers <= ANSWER_LIMIT;
}

int sley_layer_emit(sley_layer *layer, const void *data, size_t size)
{
    sley_stream *s = layer->stream;
    const sley__layers *all = s->layers;
    if (all->failure != 0 || size == 0 || all->finished || s->output_ended || s->error != 0)
        return all->failure;
    if (layer->below)
        return encode(layer->below, data, size);
    if (all->answering && !may_answer(s, size))
        return sley__layers_fail(s, -ENOBUFS);
    return sley__buffer_append(&s->output, data, size) ? 0 : sley__layers_fail(s, -ENOMEM);
}

/* ---- Gathering ----
 *
 * A layer's library may tear itself down in an exit handler, and gathered bytes could not be
 * encoded after that. A handler that is registered later runs earlier: it ends gathering for good,
 * and waits for the threads that hold gathered bytes. Both sides write one of the two atomics and
 * then read the other, sequentially consistent, so at least one of them sees the other. */

static _Atomic uint32_t gathering_threads;
static atomic_bool exit_has_begun;

static void forget_gatherers(void) { gathering_threads = 0; }

SLEY__AT_FORK(NULL, NULL, forget_gatherers)

/* A stream leaves its loop only with nothing gathered. */
static sley__list *gatherers_beside(const sley_stream *s)
{
    return &sley__binding_loop(&s->binding)->gatherers;
}

static bool gather(sley_stream *s, const char *data, size_t size)
{
    sley__layers *all = s->layers;
    if (!sley__buffer_reserve(&all->gathered, size))
        return false;
    if (all->gathered.size == 0) {
        if (sley__list_empty(gatherers_beside(s)))
            gathering_threads++;
        sley__list_push(gatherers_beside(s), &all->link);
    }
    sley__buffer_put(&all->gathered, data, size);
    return true;
}

bool sley__layers_drop_gathered(sley_stream *s)
{
    sley__layers *all = s->layers;
    if (all->gathered.size == 0)
        return false;
    sley__buffer_clear(&all->gathered);
    sley__list_remove(gatherers_beside(s), &all->link);
    if (sley__list_empty(gatherers_beside(s)) && --gathering_threads == 0 && exit_has_begun)
        sley__futex_wake(&gathering_threads);
    return true;
}

int sley__layers_encode_gathered(sley_stream *s)
{
    sley__layers *all = s->layers;
    if (all->gathered.size != 0 && s->error == 0)
        (void)encode(all->top, sley__buffer_data(&all->gathered), all->gathered.size);
    (void)sley__layers_drop_gathered(s);
    return all->failure;
}

static void encode_at_exit(void)
{
    if (atomic_exchange(&exit_has_begun, true))
        return;
    const sley_loop *loop = sley__tls.loop;
    while (loop && !sley__list_empty(&loop->gatherers)) {
        const sley__layers *all = sley__container_of(loop->gatherers.first, sley__layers, link);
        (void)sley__layers_encode_gathered(all->top->stream);
    }
    sley_ns deadline = sley__clock_real() + EXIT_WAIT_LIMIT;
    for (uint32_t seen; (seen = gathering_threads) != 0 && sley__clock_real() < deadline;)
        sley__futex_wait_for(&gathering_threads, seen, deadline - sley__clock_real());
}

/* Two threads may both register a class, which does no harm. */
bool sley__layers_prepare_for_exit(const sley_layer_class *cls)
{
    typedef struct known {
        struct known *next;
        const sley_layer_class *cls;
    } known;
    static _Atomic(known *) classes;
    for (const known *k = classes; k; k = k->next)
        if (k->cls == cls)
            return true;
    known *k = malloc(sizeof *k);
    if (!k || atexit(encode_at_exit) != 0) {
        free(k);
        return false;
    }
    *k = (known){classes, cls};
    while (!atomic_compare_exchange_weak(&classes, &k->next, k))
        continue;
    return true;
}

/* ---- For the ops ---- */

/* Whole pieces are encoded from where they lie. */
static void write_part(sley_stream *s, const char *data, size_t size)
{
    sley__layers *all = s->layers;
    for (size_t step; size != 0 && all->failure == 0; data += step, size -= step) {
        step = smaller(size, SLEY_LAYER_PIECE - all->gathered.size);
        if (step == SLEY_LAYER_PIECE) {
            (void)encode(all->top, data, step);
        } else if (!gather(s, data, step)) {
            (void)sley__layers_encode_gathered(s);
            (void)encode(all->top, data, step);
        } else if (all->gathered.size == SLEY_LAYER_PIECE) {
            (void)sley__layers_encode_gathered(s);
        }
    }
}

int sley__layers_write(sley_stream *s, sley_loop *loop, const struct iovec *parts, size_t size)
{
    for (size_t step; size != 0; size -= step, parts++) {
        step = smaller(size, parts->iov_len);
        write_part(s, parts->iov_base, step);
    }
    if (!sley__loop_in_turn(loop) || exit_has_begun)
        return sley__layers_encode_gathered(s);
    return s->layers->failure;
}

int sley__layers_finish(sley_stream *s)
{
    sley__layers *all = s->layers;
    (void)sley__layers_encode_gathered(s);
    for (sley_layer *l = all->top; l && all->failure == 0 && !all->finished; l = l->below) {
        int status = l->stalled ? -ECONNABORTED : 0;
        if (status == 0 && l->cls->finish)
            status = l->cls->finish(l, l->state);
        if (status < 0)
            (void)sley__layers_fail(s, status);
    }
    all->finished = true;
    return all->failure;
}
