/* Linux's calls on terminals, and the record of those that are in raw mode. */
#include "platform/io/terminal.h"

#include "base/list.h"
#include "platform/host/fork.h"
#include "platform/linux/io/descriptor.h"
#include "platform/linux/libc.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>

struct sley__raw_mode {
    sley__link link;
    dev_t device;
    int fd; /* Its own, because the holders close theirs in any order. */
    size_t holders;
    unsigned generation;
    struct termios earlier;
};

static sley__host_mutex mutex;
static sley__list modes;

static void lock(void) { sley__host_lock(&mutex); }
static void unlock(void) { sley__host_unlock(&mutex); }

/* The exit of a forked child must leave the parent's terminals raw. */
static void forget_modes(void)
{
    modes = (sley__list){0};
    unlock();
}

SLEY__AT_FORK(lock, unlock, forget_modes)

static sley__raw_mode *mode_at(sley__link *link)
{
    return sley__container_of(link, sley__raw_mode, link);
}

/* TIOCGDEV sees through /dev/tty and /dev/ptmx to the terminal itself. Emulators lack it. */
static dev_t device_of(int fd)
{
    unsigned device = 0;
    struct stat status;
    if (ioctl(fd, TIOCGDEV, &device) == 0)
        return device;
    return fstat(fd, &status) == 0 ? status.st_rdev : 0;
}

static int apply(int fd, const struct termios *settings)
{
    while (tcsetattr(fd, TCSANOW, settings) < 0)
        if (errno != EINTR)
            return -errno;
    return 0;
}

/* ---- Raw mode ---- */

static int make_raw(sley__raw_mode *mode)
{
    if (tcgetattr(mode->fd, &mode->earlier) < 0)
        return -errno;
    struct termios raw = mode->earlier;
    cfmakeraw(&raw);
    raw.c_oflag = mode->earlier.c_oflag;
    return apply(mode->fd, &raw);
}

static void destroy(sley__raw_mode *mode)
{
    if (mode->fd >= 0)
        sley__host_close(mode->fd);
    free(mode);
}

/* Called under the lock. */
static int hold(sley__raw_mode **out, int fd)
{
    dev_t device = device_of(fd);
    sley__list_for_each (link, &modes) {
        if (mode_at(link)->device == device) {
            mode_at(link)->holders++;
            *out = mode_at(link);
            return 0;
        }
    }
    sley__raw_mode *mode = malloc(sizeof *mode);
    if (!mode)
        return -ENOMEM;
    *mode = (sley__raw_mode){.device = device,
                             .fd = sley__host_descriptors.duplicate(fd),
                             .holders = 1,
                             .generation = sley__generation};
    int status = mode->fd < 0 ? mode->fd : make_raw(mode);
    if (status < 0) {
        destroy(mode);
        return status;
    }
    sley__list_push(&modes, &mode->link);
    *out = mode;
    return 0;
}

int sley__raw_mode_enter(sley__raw_mode **out, int fd)
{
    lock();
    int status = hold(out, fd);
    unlock();
    return status;
}

/* SIGTTOU would suspend a process that closes or exits in the background. A failure means that the
 * terminal has hung up, so nobody is left to see its mode. */
static void restore(const sley__raw_mode *mode)
{
    sigset_t blocked, before;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTTOU);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    (void)apply(mode->fd, &mode->earlier);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void sley__raw_mode_leave(sley__raw_mode *mode)
{
    lock();
    if (mode->generation == sley__generation && --mode->holders == 0) {
        restore(mode);
        sley__list_remove(&modes, &mode->link);
        destroy(mode);
    }
    unlock();
}

__attribute__((destructor(101))) static void restore_at_exit(void)
{
    lock();
    sley__list_for_each (link, &modes)
        restore(mode_at(link));
    unlock();
}

/* ---- The window ---- */

int sley__terminal_size(int fd, int *columns, int *rows)
{
    struct winsize size = {0};
    if (ioctl(fd, TIOCGWINSZ, &size) < 0)
        return -errno;
    *columns = size.ws_col;
    *rows = size.ws_row;
    return 0;
}
