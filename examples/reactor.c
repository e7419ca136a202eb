/* Reactor: one thread dispatches a timer, two signals and a descriptor to their handlers.
 * SIGINT halves the timer's period, SIGTSTP pauses or resumes it, and the input's end stops it all.
 *
 *     reactor       plays its own user, and checks what happens
 *     reactor -     leaves that to you: type, or press Ctrl-C, Ctrl-Z or Ctrl-D */
#include <sley/sley.h>

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define FIRST_PERIOD SLEY_MS(100)

static struct {
    sley_timer timer;
    sley_ns period;
    bool paused;
    int ticks;
    sley_signals *signals;
    sley_watch *input;
} app = {.period = FIRST_PERIOD};

static void on_tick(ssize_t result, void *arg);

/* Setting the timer ends the earlier wait, if there is one. */
static void restart_timer(void)
{
    sley_timer_expires_after(&app.timer, app.period);
    if (!app.paused)
        sley_start(sley_then(sley_timer_wait(&app.timer), on_tick, NULL));
}

static void on_tick(ssize_t result, void *arg)
{
    (void)arg;
    if (result < 0 || app.paused)
        return;
    printf("tick %d\n", ++app.ticks);
    restart_timer();
}

static void on_signal(ssize_t signo, void *arg)
{
    if (signo < 0 || !app.signals)
        return;
    if (signo == SIGTSTP)
        app.paused = !app.paused;
    else if (app.period > SLEY_MS(2))
        app.period /= 2;
    printf("%s, every %g ms\n", app.paused ? "paused" : "running", (double)app.period / 1e6);
    restart_timer();
    sley_start(sley_then(sley_signals_wait(app.signals), on_signal, arg));
}

/* The reactor only says that the descriptor is ready. The handler does the read. */
static void on_input(int fd, int events, void *arg)
{
    (void)events, (void)arg;
    char text[256];
    ssize_t size = read(fd, text, sizeof text);
    if (size > 0) {
        printf("read %zd bytes\n", size);
    } else if (size == 0 || errno != EAGAIN) { /* With no work left, sley_run() returns. */
        sley_watch_destroy(app.input);
        sley_signals_destroy(app.signals);
        app.signals = NULL;
        app.paused = true;
        restart_timer();
    }
}

/* Raises a signal, lets two periods or more pass, and gives how many ticks there were. */
static int ticks_after(int signo)
{
    sley_ns period = app.period;
    bool paused = app.paused;
    raise(signo);
    while (app.period == period && app.paused == paused)
        sley_await(sley_sleep(SLEY_MS(1)));
    int ticks = app.ticks;
    sley_await(sley_sleep(app.period * 5 / 2));
    sley_await(sley_yield());
    return app.ticks - ticks;
}

static ssize_t play_user(void *keyboard)
{
    bool right = write(*(int *)keyboard, "hello\n", 6) == 6;
    right &= ticks_after(SIGINT) > 0 && app.period == FIRST_PERIOD / 2;
    right &= ticks_after(SIGTSTP) == 0;
    right &= ticks_after(SIGTSTP) > 0;
    close(*(int *)keyboard);
    return right ? 0 : -EPROTO;
}

int main(int argc, char **argv)
{
    if (argc > 2 || (argc == 2 && strcmp(argv[1], "-") != 0)) {
        fprintf(stderr, "usage: reactor [-]\n");
        return 2;
    }
    setlinebuf(stdout);
    int input[2] = {STDIN_FILENO};
    ssize_t result = argc == 1 && pipe(input) < 0 ? -errno : 0;
    if (result == 0)
        result = sley_signals_create(&app.signals, (int[]){SIGINT, SIGTSTP}, 2);
    if (result == 0)
        result = sley_watch_create(&app.input, input[0], POLLIN, on_input, NULL);
    if (result == 0) {
        restart_timer();
        sley_start(sley_then(sley_signals_wait(app.signals), on_signal, NULL));
        if (argc == 1)
            sley_start(sley_into(&result, sley_task(play_user, &input[1])));
        sley_run();
    }
    if (result < 0)
        fprintf(stderr, "reactor: %s\n", sley_strerror(result));
    return result < 0;
}
