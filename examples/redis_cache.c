/* Counts the primes up to each NUMBER, side by side, with Redis as a cache:
 * redis_cache ADDRESS NUMBER...
 *
 * A cache is never worth a failure: if Redis is slow or down, the answer is worked out anyway. */
#include <sley/redis.h>
#include <sley/sley.h>

#include <stdio.h>
#include <stdlib.h>

enum { LARGEST = 100000000 };
#define CACHE_TIMEOUT SLEY_S(1)

struct question {
    sley_redis *cache;
    long limit;
};

/* A whole number from 0 to LARGEST, or -1. */
static long parse_number(const char *text)
{
    char *end;
    long number = strtol(text, &end, 10);
    return end == text || *end || number < 0 || number > LARGEST ? -1 : number;
}

static ssize_t count_primes(void *arg)
{
    long limit = ((struct question *)arg)->limit, count = 0;
    bool *composite = calloc((size_t)limit + 1, sizeof *composite);
    if (!composite)
        return -ENOMEM;
    for (long n = 2; n <= limit; n++) {
        if (composite[n])
            continue;
        count++;
        for (long multiple = n * n; multiple <= limit; multiple += n)
            composite[multiple] = true;
    }
    free(composite);
    return count;
}

static void use_cache(sley_op *command, const sley_redis_reply *reply)
{
    if (sley_await(sley_timeout(CACHE_TIMEOUT, command)) < 0)
        fprintf(stderr, "redis_cache: going on without the cache: %s\n", reply->why);
}

static ssize_t answer(void *arg)
{
    struct question *q = arg;
    char key[32], text[32];
    snprintf(key, sizeof key, "primes:%ld", q->limit);

    sley_redis_reply reply;
    use_cache(sley_redis_command(q->cache, &reply, "GET", key), &reply);
    ssize_t count = reply.value.type == SLEY_REDIS_STRING ? parse_number(reply.value.text) : -1;
    sley_redis_reply_clear(&reply);
    bool cached = count >= 0;
    if (!cached) {
        if ((count = sley_await(sley_blocking(count_primes, q))) < 0)
            return count;
        snprintf(text, sizeof text, "%zd", count);
        use_cache(sley_redis_command(q->cache, &reply, "SET", key, text, "EX", "3600"), &reply);
        sley_redis_reply_clear(&reply);
    }
    printf("%zd primes up to %ld (%s)\n", count, q->limit, cached ? "cached" : "counted");
    return 0;
}

struct questions {
    sley_redis *cache;
    char **numbers;
};

/* The tasks' commands share one connection, and leave in one write. */
static ssize_t answer_all(void *arg)
{
    struct questions *all = arg;
    int error = 0;
    for (char **number = all->numbers; *number && !error; number++) {
        struct question q = {all->cache, parse_number(*number)};
        error = sley_start(sley_task_copy(answer, &q, sizeof q));
    }
    return error;
}

int main(int argc, char **argv)
{
    bool usable = argc > 2;
    for (int i = 2; i < argc; i++)
        usable = usable && parse_number(argv[i]) >= 0;
    if (!usable) {
        fprintf(
            stderr,
            "usage: redis_cache ADDRESS NUMBER...\nfor example: redis_cache 127.0.0.1:6379 1000\n"
            "Each NUMBER is from 0 to %d. A password is read from REDIS_PASSWORD.\n",
            LARGEST);
        return 2;
    }
    struct questions all = {.numbers = argv + 2};
    sley_redis_options options = {.password = getenv("REDIS_PASSWORD"), .patience = SLEY_MS(100)};
    ssize_t result = sley_redis_create(&all.cache, argv[1], &options);
    if (result >= 0)
        result = sley_await(sley_scope_ok(sley_task(answer_all, &all)));
    sley_redis_destroy(all.cache);
    if (result < 0)
        fprintf(stderr, "redis_cache: %s\n", sley_strerror(result));
    return result < 0;
}
