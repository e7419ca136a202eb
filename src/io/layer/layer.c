/* Adds layers to a stream, and takes them down. */
#include "io/layer/layer.h"

#include "base/options.h"

#include <sley/library.h>

#include <stdlib.h>

/* Reads and writes recurse through the layers. */
enum { MOST_LAYERS = 16 };

static bool has_room_for_a_layer(const sley_stream *s)
{
    int count = 0;
    for (sley_layer *layer = s->layers ? s->layers->top : NULL; layer; layer = layer->below)
        count++;
    if (count == MOST_LAYERS)
        sley_log("a stream cannot have more than %d layers", MOST_LAYERS);
    return count < MOST_LAYERS;
}

static int push_refusal(sley_stream *s)
{
    if (sley__binding_closed(&s->binding))
        return -EBADF;
    int status = sley__binding_check_thread(&s->binding);
    if (status < 0 || !(sley__stream_has_waiting_ops(s) || s->unbinder || s->claimed))
        return status;
    sley_log("a layer cannot be pushed while ops wait on the stream, or a demux or a copy has it");
    return -EBUSY;
}

int sley_stream_push_layer(sley_stream *s, const sley_layer_class *cls, void *state)
{
    if (!s || !cls)
        return s ? -EINVAL : -EBADF;
    int status = sley__options_known(cls) ? push_refusal(s) : -EINVAL;
    if (status < 0)
        return status;
    if (!has_room_for_a_layer(s))
        return -E2BIG;
    sley_layer *layer = sley__layers_prepare_for_exit(cls) ? malloc(sizeof *layer) : NULL;
    if (layer && !s->layers)
        s->layers = calloc(1, sizeof *s->layers);
    if (!layer || !s->layers) {
        free(layer);
        return -ENOMEM;
    }
    (void)sley__layers_encode_gathered(s);
    sley__layers *all = s->layers;
    *layer =
        (sley_layer){.cls = cls, .state = state, .stream = s, .below = all->top, .input = s->input};
    s->input = (sley__buffer){0};
    s->searched = 0;
    all->top = layer;
    if (!all->bottom)
        all->bottom = layer;
    return 0;
}

void *sley_stream_layer(const sley_stream *s, const sley_layer_class *cls)
{
    for (sley_layer *layer = s && s->layers ? s->layers->top : NULL; layer; layer = layer->below)
        if (layer->cls == cls)
            return layer->state;
    return NULL;
}

int sley__layers_fail(sley_stream *s, int error)
{
    if (s->layers->failure == 0)
        s->layers->failure = error == -EAGAIN ? -EIO : error;
    return s->layers->failure;
}

void sley__layers_close(sley_stream *s)
{
    sley__layers *all = s->layers;
    bool bound = sley__binding_loop(&s->binding) != NULL;
    int status = sley__layers_encode_gathered(s);
    if (status == 0 && bound && !s->broken && s->error == 0 && all->top->open)
        status = sley__layers_finish(s);
    if (status < 0)
        s->broken = true;
    for (sley_layer *layer = all->top; layer; layer = layer->below) {
        if (layer->cls->destroy)
            layer->cls->destroy(layer->state);
        layer->state = NULL;
        layer->lent_size = 0;
        sley__buffer_clear(&layer->input);
    }
}

void sley__layers_free(sley_stream *s)
{
    for (sley_layer *layer = s->layers->top, *below; layer; layer = below) {
        below = layer->below;
        free(layer);
    }
    free(s->layers);
}
