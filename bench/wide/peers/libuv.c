/* The shapes that neither Asio nor Go's library has: hiredis on libuv, watched paths, and files
 * that never block the loop. */
#include "../meter.c"

#include <hiredis/adapters/libuv.h>

static void get(redisAsyncContext *context, void *reply, void *first)
{
    const char *args[] = {"GET", "key"};
    CHECK(first || (reply && (long)((redisReply *)reply)->len == given.size));
    count_ops(!first);
    CHECK(redisAsyncCommandArgv(context, get, NULL, 2, args, NULL) == REDIS_OK);
}

static void redis(void)
{
    redisAsyncContext *context = redisAsyncConnect("127.0.0.1", server_port());
    CHECK(context && !context->err && redisLibuvAttach(context, uv_default_loop()) == REDIS_OK);
    CHECK(redisAsyncCommand(context, NULL, NULL, "SET key %b", new_message(), (size_t)given.size) ==
          REDIS_OK);
    for (long i = 0; i < given.count; i++)
        get(context, NULL, context);
}

static int file;
static uv_fs_t request;

static void on_change(uv_fs_event_t *watch, const char *name, int events, int status)
{
    CHECK(status == 0 && pwrite(file, "x", 1, 0) == 1);
    count_ops(1);
}

static void changes(void)
{
    static uv_fs_event_t watch;
    uv_fs_event_init(uv_default_loop(), &watch);
    CHECK(uv_fs_event_start(&watch, on_change, "data", 0) == 0);
    on_change(&watch, NULL, 0, 0);
}

static void (*begin)(void);

static void again(uv_fs_t *ended)
{
    CHECK(ended->result >= 0);
    uv_fs_req_cleanup(ended);
    count_ops(1);
    begin();
}

static void file_write(void)
{
    static uv_buf_t piece;
    static long at;
    piece = piece.base ? piece : uv_buf_init(new_message(), given.size);
    uv_fs_write(uv_default_loop(), &request, file, &piece, 1, at = next_offset(at), again);
}

static void stat_path(void) { uv_fs_stat(uv_default_loop(), &request, "data", again); }

static void on_open(uv_fs_t *ended)
{
    int fd = ended->result;
    uv_fs_req_cleanup(ended);
    uv_fs_close(uv_default_loop(), &request, fd, again);
}

static void open_and_close(void)
{
    uv_fs_open(uv_default_loop(), &request, "data", O_RDONLY, 0, on_open);
}

void run_given_case(void)
{
    static const struct {
        const char *name;
        void (*begin)(void);
    } shapes[] = {
        {"redis", redis},    {"changes", changes},     {"file-write", file_write},
        {"stat", stat_path}, {"open", open_and_close},
    };
    CHECK((file = open("data", O_WRONLY)) >= 0);
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        if (strcmp(shapes[i].name, given.shape) == 0) {
            (begin = shapes[i].begin)();
            uv_run(uv_default_loop(), UV_RUN_DEFAULT);
            abort();
        }
    }
}
