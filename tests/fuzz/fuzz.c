/* libFuzzer's entry points. SLEY_FUZZ_TARGET names the target. */
#include "fuzz.h"

static fuzz_target *target;
static uint64_t chunk_state;
static size_t lines;
static char line[2048];

void give_up(const char *condition, const char *file, int number)
{
    fprintf(stderr, "%s:%d: not true: %s\n", file, number, condition);
    abort();
}

input take_bytes(input *in, size_t most)
{
    input taken = {in->at, most < in->size ? most : in->size};
    *in = (input){in->at + taken.size, in->size - taken.size};
    return taken;
}

unsigned take_byte(input *in) { return in->size ? (unsigned char)*take_bytes(in, 1).at : 0; }

static uint64_t stir(uint64_t with)
{
    chunk_state = (chunk_state + with) * 6364136223846793005U + 1;
    return chunk_state >> 33;
}

input take_chunk(input *in)
{
    size_t most = stir(0) % 2 ? 3 : in->size / 3 + 2;
    return take_bytes(in, 1 + stir(0) % most);
}

void *copy_of(input in, size_t padding)
{
    void *copy = calloc(1, in.size + padding);
    require(copy);
    return memcpy(copy, in.at, in.size);
}

char *text_of(input in)
{
    char *text = strndup(in.at, in.size);
    require(text);
    return text;
}

struct feeding {
    input in;
    bool in_chunks;
    sley_serve_fn *reader;
    void *arg;
    sley_stream *from, *to;
};

static ssize_t send_all(void *arg)
{
    struct feeding *f = arg;
    while (f->in.size > 0) {
        input chunk = f->in_chunks ? take_chunk(&f->in) : take_bytes(&f->in, SIZE_MAX);
        /* The yield lets the loop take this chunk in before the next is sent. */
        sley_op *write = sley_write(f->to, chunk.at, chunk.size);
        if (sley_await(sley_sequence(write, sley_flush(f->to), sley_yield(), sley_yield())) < 0)
            break;
    }
    return sley_await(sley_stream_shutdown(f->to));
}

static ssize_t read_all(void *arg)
{
    struct feeding *f = arg;
    return f->reader(f->from, f->arg);
}

void feed(input in, bool in_chunks, sley_serve_fn *reader, void *arg)
{
    struct feeding f = {in, in_chunks, reader, arg, NULL, NULL};
    require(sley_stream_pair(&f.from, &f.to) == 0);
    sley_future *sending = sley_spawn(sley_task(send_all, &f));
    require(sending && sley_await(sley_task(read_all, &f)) == 0);
    (void)sley_future_stop(sending);
    sley_future_release(sending);
    sley_stream_reset(f.to);
    sley_stream_close(f.to);
    sley_stream_close(f.from);
}

static void note_line(const char *text, void *arg)
{
    (void)arg;
    for (const char *c = text; *c; c++)
        require((unsigned char)*c >= ' ' && *c != '\x7f');
    snprintf(line, sizeof line, "%s", text);
    lines++;
}

size_t lines_logged(void)
{
    size_t count = lines;
    lines = 0;
    return count;
}

const char *last_line(void) { return line; }

void transcript_open(transcript *t) { require(t->file = open_memstream(&t->bytes, &t->size)); }

input transcript_so_far(transcript *t)
{
    require(fflush(t->file) == 0);
    return (input){t->bytes, t->size};
}

void transcripts_agree(transcript *a, transcript *b)
{
    require(fclose(a->file) == 0 && fclose(b->file) == 0);
    require(a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0);
    free(a->bytes);
    free(b->bytes);
}

static fuzz_target *named_target(void)
{
    static const struct {
        const char *name;
        fuzz_target *target;
    } targets[] = {
        {"address", fuzz_address},
        {"delimiter", fuzz_delimiter},
        {"dns", fuzz_dns},
        {"frames", fuzz_frames},
        {"http", fuzz_http},
        {"redis", fuzz_redis},
        {"settings", fuzz_settings},
        {"tls_host", fuzz_tls_host},
        {"websocket", fuzz_websocket},
        {"websocket_url", fuzz_websocket_url},
    };
    const char *name = getenv("SLEY_FUZZ_TARGET");
    for (size_t i = 0; name && i < sizeof targets / sizeof *targets; i++)
        if (strcmp(name, targets[i].name) == 0)
            return targets[i].target;
    give_up("SLEY_FUZZ_TARGET names a target", __FILE__, __LINE__);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!target) {
        target = named_target();
        sley_log_set_hook(note_line, NULL);
    }
    chunk_state = 0;
    for (size_t i = 0; i < size; i++)
        stir(data[i]);
    target((input){(const char *)data, size});
    require(lines_logged() == 0);
    return 0;
}
