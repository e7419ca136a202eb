/* A server on the test's own loop that sends the replies that the test gives it. */
#ifndef SLEY_HTTP_TESTS_SCRIPT_H
#define SLEY_HTTP_TESTS_SCRIPT_H

#include "client.h"

#define OK "HTTP/1.1 200 OK\r\n"
#define HELLO OK "Content-Length: 5\r\n\r\nhello"

enum ending { KEEP_ALIVE, HANG_UP, STALL, REPEAT };

/* After the head of each request, the server sends `reply` and goes on as `ending` says. */
extern struct script {
    struct server server;
    sley_future *serving;
    const char *url, *reply, *repeated;
    size_t reply_size;       /* For a reply that is not text; otherwise 0. */
    const char *first_reply; /* If not NULL, it is sent once, in place of `reply`. */
    enum ending ending;
    bool reads_body;     /* It reads as much as Content-Length says before it replies. */
    size_t drop_request; /* It hangs up on the request with this number, from 1. */
    size_t requests;
    char head[1024]; /* Of the last request. */
} script;

/* Sets the reply and the ending, and gives the server's URL. */
const char *scripted(const char *reply, enum ending ending);

int script_set_up(void **state);
int script_tear_down(void **state);
#define script_test(fn) cmocka_unit_test_setup_teardown(fn, script_set_up, script_tear_down)

#endif
