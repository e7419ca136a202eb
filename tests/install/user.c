/* A user's program: it sends itself a datagram from a task, which needs a stack and a back end. */
#include <sley/sley.h>
#include <stdio.h>
#include <string.h>

#if !SLEY_VERSION_AT_LEAST(0, 1, 0) || SLEY_VERSION_AT_LEAST(0, SLEY_VERSION_MINOR + 1, 0)
#error The versions compare wrongly.
#endif

static ssize_t send_to_self(void *udp)
{
    sley_addr self;
    int error = sley_udp_addr((sley_udp *)udp, &self);
    return error ? error : sley_await(sley_udp_send((sley_udp *)udp, "hello", 5, &self));
}

int main(void)
{
    char text[8] = "";
    sley_udp *udp;
    ssize_t result = sley_udp_open(&udp, "127.0.0.1:0", NULL);
    if (result == 0) {
        sley_op *both[] = {sley_udp_recv(udp, text, sizeof text - 1, NULL),
                           sley_task(send_to_self, udp)};
        result = sley_await(sley_timeout(SLEY_S(10), sley_all_ok_n(both, 2)));
        sley_udp_close(udp);
    }
    puts(result < 0 ? sley_strerror(result) : text);
    return result < 0 || strcmp(sley_version(), SLEY_VERSION) != 0;
}
