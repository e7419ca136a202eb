/* The program that the tests of traces, gdb and valgrind look at: subject SCENE [TEXT]. */
#include <sley/sley.h>

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static void must(bool holds)
{
    if (!holds)
        abort();
}

static ssize_t napper(void *unused)
{
    (void)unused;
    return sley_await(sley_sleep(SLEY_MS(30)));
}

static void posted(void *unused) { (void)unused; }

static void threads(const char *name)
{
    sley_pool *pool;
    must(sley_pool_create(&pool, 1) == 0);
    sley_post(sley_loop_executor(sley_this_loop()), posted, NULL);
    must(sley_await(sley_all_of(sley_named(name, sley_task(napper, NULL)))) == 0);
    must(sley_await(sley_on(sley_pool_executor(pool), sley_task(napper, NULL))) == 0);
    sley_pool_destroy(pool);
}

static ssize_t yielder(void *unused)
{
    (void)unused;
    for (int i = 0; i < 2000; i++)
        sley_await(sley_yield());
    return 0;
}

static ssize_t echo_once(void *listener)
{
    sley_stream *s;
    char text[5];
    must(sley_await(sley_accept(listener, &s)) == 0);
    must(sley_await(sley_read_exact(s, text, sizeof text)) == sizeof text);
    must(sley_await(sley_write(s, text, sizeof text)) >= 0);
    sley_stream_close(s);
    return 0;
}

static ssize_t call_echo(void *address)
{
    sley_stream *s;
    char text[5];
    must(sley_await(sley_connect(&s, address, NULL)) == 0);
    must(sley_await(sley_write(s, "hello", sizeof text)) >= 0);
    must(sley_await(sley_read_exact(s, text, sizeof text)) == sizeof text);
    must(memcmp(text, "hello", sizeof text) == 0);
    sley_stream_close(s);
    return 0;
}

static void everything(void)
{
    sley_listener *listener;
    sley_addr addr;
    char address[SLEY_ADDR_TEXT];
    sley_pool *pool;
    must(sley_pool_create(&pool, 1) == 0);
    must(sley_listen(&listener, "127.0.0.1:0", NULL) == 0);
    sley_listener_addr(listener, &addr);
    sley_addr_format(&addr, address);
    must(sley_await(sley_all_of(sley_task(echo_once, listener),
                                sley_on(sley_pool_executor(pool), sley_task(call_echo, address)),
                                sley_task(yielder, NULL), sley_task(yielder, NULL))) == 0);
    sley_listener_close(listener);
    sley_pool_destroy(pool);
    threads("name");
}

#if SLEY__POSIX
#include <sys/wait.h>
#include <unistd.h>

static void fork_and_go_on(void)
{
    must(sley_await(sley_task(napper, NULL)) == 0);
    pid_t pid = fork();
    must(sley_await(sley_named(pid ? "parent" : "child", sley_task(napper, NULL))) == 0);
    if (pid == 0)
        _exit(sley_loop_close());
    must(waitpid(pid, NULL, 0) == pid);
}

/* ---- For gdb. The work after each call keeps its frame on the stack. ---- */

__attribute__((noinline)) static ssize_t wait_for_key(uint64_t key)
{
    volatile int marker = 1234;
    return sley_await(sley_key_wait(key)) + marker;
}

static ssize_t parked(void *unused)
{
    (void)unused;
    return wait_for_key(1) + sley_cancelled();
}

__attribute__((noinline)) static ssize_t stopper(void *unused)
{
    (void)unused;
    sley_await(sley_yield());
    return raise(SIGTRAP) + sley_cancelled();
}

static void park_and_stop(void)
{
    sley_pool *pool;
    must(sley_pool_create(&pool, 1) == 0);
    sley_start(sley_on(sley_pool_executor(pool), sley_named("afar", sley_task(parked, NULL))));
    sley_await(sley_on(sley_pool_executor(pool), sley_yield()));
    sley_start(sley_named("near", sley_scope(sley_timeout(SLEY_S(99), sley_task(parked, NULL)))));
    sley_start(sley_task(stopper, NULL));
    must(wait_for_key(2) == 0);
}
#endif

int main(int argc, char **argv)
{
    const char *scene = argc > 1 ? argv[1] : "";
    if (strcmp(scene, "threads") == 0 && argc > 2) {
        threads(argv[2]);
    } else if (strcmp(scene, "everything") == 0) {
        everything();
#if SLEY__POSIX
    } else if (strcmp(scene, "fork") == 0) {
        fork_and_go_on();
    } else if (strcmp(scene, "killed") == 0) {
        sley_await(sley_task(napper, NULL));
        raise(SIGKILL);
    } else if (strcmp(scene, "stop") == 0) {
        for (int i = 0; argc > 2 && i < 530; i++)
            sley_start(sley_stack_size(1, sley_task(parked, NULL)));
        park_and_stop();
#endif
    } else if (strcmp(scene, "misuse") == 0) {
        sley_op *op = sley_sleep(1);
        sley_discard(op);
        sley_discard(op);
    } else {
        return 2;
    }
    return sley_loop_close();
}
