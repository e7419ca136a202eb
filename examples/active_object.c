/* Active Object: five clients have numbers tested for primality. active_object [SEED]
 * The servant needs no lock, because its methods run one at a time on its own thread. */
#include <sley/sley.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { CLIENTS = 5, TOTAL = 10043, LEAST = 1000000, MOST = 1000000000 };
enum { STRIDE = 99473, PRIMES_AT_STRIDE = 569 }; /* The numbers that are used without a seed. */

struct servant {
    int tested;
};

struct request {
    long number;
    sley_future *future;
    bool prime;
};

struct client {
    sley_active *tester;
    struct request *requests;
    int count;
};

/* Gives twice the number, plus one if it is prime. */
static ssize_t test_number(void *servant, void *arg)
{
    long number = *(long *)arg, divisor = 2;
    while (divisor * divisor <= number && number % divisor != 0)
        divisor++;
    ((struct servant *)servant)->tested++;
    return 2 * number + (divisor * divisor > number);
}

/* A client lists its calls and ends. One that is refused leaves a NULL future, which fails. */
static void *submit_all(void *arg)
{
    struct client *client = arg;
    for (struct request *r = client->requests; r < client->requests + client->count; r++)
        sley_active_submit(&r->future, client->tester, test_number, &r->number, NULL);
    return NULL;
}

static void run_clients(sley_active *tester, struct request *requests)
{
    static const int counts[CLIENTS] = {1998, 2003, 2011, 2014, 2017};
    struct client clients[CLIENTS];
    pthread_t threads[CLIENTS];
    int started = 0;
    for (; started < CLIENTS; requests += counts[started++]) {
        clients[started] = (struct client){tester, requests, counts[started]};
        if (pthread_create(&threads[started], NULL, submit_all, &clients[started]) != 0)
            break;
    }
    while (started > 0)
        pthread_join(threads[--started], NULL);
}

static int by_number(const void *left, const void *right)
{
    const struct request *a = left, *b = right;
    return (a->number > b->number) - (a->number < b->number);
}

static int print_those(const struct request *requests, bool prime)
{
    int count = 0;
    for (int i = 0; i < TOTAL; i++)
        count += requests[i].prime == prime;
    printf("%s: %d\n", prime ? "primes" : "others", count);
    for (int i = 0, left = count; i < TOTAL; i++)
        if (requests[i].prime == prime)
            printf("%ld%c", requests[i].number, --left ? ' ' : '\n');
    return count;
}

/* Gives 31 random bits, where rand() may give only 15. */
static long draw(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1;
    return (long)(*seed >> 33);
}

int main(int argc, char **argv)
{
    static struct request requests[TOTAL];
    char *end = NULL;
    uint64_t seed = argc == 2 ? strtoull(argv[1], &end, 10) : 0;
    if (argc > 2 || (end && (*end || end == argv[1]))) {
        fprintf(stderr, "usage: active_object [SEED]\nSEED is a whole number.\n");
        return 2;
    }
    for (long i = 0; i < TOTAL; i++)
        requests[i].number = LEAST + (argc == 2 ? draw(&seed) % (MOST - LEAST + 1) : STRIDE * i);

    struct servant servant = {0};
    sley_active *tester;
    int error = sley_active_create(&tester, &servant, NULL);
    if (error) {
        fprintf(stderr, "active_object: %s\n", sley_strerror(error));
        return 1;
    }
    run_clients(tester, requests);
    bool right = true;
    for (int i = 0; i < TOTAL; i++) {
        ssize_t answer = sley_await(sley_join(requests[i].future));
        sley_future_release(requests[i].future);
        right &= answer / 2 == requests[i].number;
        requests[i].prime = answer % 2;
    }
    sley_active_destroy(tester);

    qsort(requests, TOTAL, sizeof *requests, by_number);
    int primes = print_those(requests, true);
    print_those(requests, false);
    return !right || servant.tested != TOTAL || (argc == 1 && primes != PRIMES_AT_STRIDE);
}
