/* Leader/Followers: one thread of a pool at a time blocks in accept(). With a client, it promotes a
 * follower and serves that client itself, so no connection passes between threads. */
#include <sley/sley.h>

#include <netinet/in.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { THREADS = 4, CLIENTS = 12 };

static sley_executor *followers;
static int listener;
static char address[SLEY_ADDR_TEXT];
static atomic_int leaders, served;
static atomic_bool two_led_at_once;

/* Greets with the thread's id, and then doubles one number. Every call here blocks. */
static void serve(int client)
{
    int thread = gettid(), number;
    if (send(client, &thread, sizeof thread, MSG_NOSIGNAL) == sizeof thread &&
        recv(client, &number, sizeof number, MSG_WAITALL) == sizeof number)
        served += send(client, &(int){2 * number}, sizeof number, MSG_NOSIGNAL) == sizeof number;
    close(client);
}

static void lead(void *arg)
{
    if (leaders++ != 0)
        two_led_at_once = true;
    int client = accept(listener, NULL, NULL);
    leaders--;
    if (client < 0) /* The listener has been shut down. */
        return;
    /* Post, not defer: the follower must begin while this callback is still running. */
    sley_post(followers, lead, arg);
    serve(client);
}

/* The first clients keep their server threads waiting until every thread has one. */
static ssize_t wait_for_company(void *arg)
{
    (void)arg;
    static sley_event all_busy;
    static int greeted;
    if (++greeted == THREADS)
        sley_event_set(&all_busy, 0);
    return sley_await(sley_event_wait(&all_busy));
}

static ssize_t be_client(void *arg)
{
    int number = *(int *)arg, thread = 0, doubled = 0;
    sley_stream *s;
    ssize_t result = sley_await(sley_connect(&s, address, NULL));
    if (result < 0)
        return result;
    result = sley_await(sley_sequence(
        sley_read_exact(s, &thread, sizeof thread), sley_task(wait_for_company, NULL),
        sley_write(s, &number, sizeof number), sley_read_exact(s, &doubled, sizeof doubled)));
    sley_stream_close(s);
    printf("client %d got %d from thread %d\n", number, doubled, thread);
    return result < 0 ? result : doubled == 2 * number ? 0 : -EPROTO;
}

static int listen_blocking(void)
{
    struct sockaddr_in local = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    sley_addr bound = {.length = sizeof bound.storage};
    listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&local, sizeof local) < 0 ||
        listen(listener, CLIENTS) < 0 ||
        getsockname(listener, (struct sockaddr *)&bound.storage, &bound.length) < 0)
        return -errno;
    sley_addr_format(&bound, address);
    return 0;
}

int main(void)
{
    sley_pool *pool = NULL;
    ssize_t result = listen_blocking();
    if (result == 0)
        result = sley_pool_create(&pool, THREADS);
    if (result == 0)
        result = sley_post(followers = sley_pool_executor(pool), lead, NULL);
    if (result == 0) {
        sley_op *clients[CLIENTS];
        for (int i = 0; i < CLIENTS; i++)
            clients[i] = sley_task_copy(be_client, &i, sizeof i);
        result = sley_await(sley_all_of_n(clients, CLIENTS));
        shutdown(listener, SHUT_RDWR);
        sley_await(sley_pool_join(pool));
    }
    sley_pool_destroy(pool);
    if (result < 0)
        fprintf(stderr, "leader_followers: %s\n", sley_strerror(result));
    return result < 0 || served != CLIENTS || two_led_at_once;
}
