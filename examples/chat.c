/* A chat room: each line that a client sends goes to all the others. chat ADDRESS
 *
 * Nobody waits for a slow client. One that falls behind by more than its buffers hold is dropped.
 */
#include "serving.h"

#include <string.h>

enum { LONGEST_LINE = 4096, LONGEST_NAME = 32 };

/* Each lives on its task's stack. All run on one thread, so the room needs no lock. */
struct member {
    sley_stream *s;
    struct member *next, **place;
};

static struct member *room;
static unsigned long guests;

static void tell_others(const struct member *speaker, const char *line, size_t size)
{
    for (struct member *m = room; m; m = m->next)
        if (m != speaker && sley_try_write(m->s, line, size) == -EAGAIN)
            sley_stream_reset(m->s); /* Its own task sees that, and leaves. */
}

static void tell_news(const struct member *m, unsigned long guest, const char *news)
{
    char line[2 * LONGEST_NAME];
    tell_others(m, line, (size_t)snprintf(line, sizeof line, "* guest%lu %s\n", guest, news));
}

static ssize_t relay_lines(const struct member *m, unsigned long guest)
{
    char line[LONGEST_NAME + LONGEST_LINE];
    size_t name = (size_t)snprintf(line, LONGEST_NAME, "guest%lu: ", guest);
    ssize_t size;
    while ((size = sley_await(sley_read_until(m->s, line + name, LONGEST_LINE, "\n", 1))) > 0)
        tell_others(m, line, name + (size_t)size);
    if (size == -ENODATA && (size = sley_await(sley_read(m->s, line + name, LONGEST_LINE))) > 0) {
        line[name + (size_t)size] = '\n'; /* The last line had no end. */
        tell_others(m, line, name + (size_t)size + 1);
    }
    if (size == -EMSGSIZE) {
        static const char refusal[] = "* your line is longer than 4096 bytes\n";
        return sley_try_write(m->s, refusal, strlen(refusal));
    }
    return size;
}

static ssize_t take_part(sley_stream *s, void *arg)
{
    (void)arg;
    unsigned long guest = ++guests;
    (void)sley_await(sley_printf(s, "* you are guest%lu\n", guest));
    struct member self = {s, room, &room};
    if (room)
        room->place = &self.next;
    room = &self;

    tell_news(&self, guest, "has joined");
    ssize_t result = relay_lines(&self, guest);
    if (!sley_cancelled())
        tell_news(&self, guest, "has left");

    *self.place = self.next;
    if (self.next)
        self.next->place = self.place;
    return sley_cancelled() ? 0 : result; // NOLINT(clang-analyzer-core.StackAddressEscape)
}

int main(int argc, char **argv)
{
    if (argc == 2)
        return serve_until_signal("chat", argv[1], take_part, NULL, NULL);
    fputs("usage: chat ADDRESS\nfor example: chat 127.0.0.1:7000\n", stderr);
    return 2;
}
