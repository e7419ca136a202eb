/* Fetches many URLs, a few at a time, with progress: fetch [-j N] [-t SECONDS] [-c CA_FILE] URL...
 */
#include <sley/http.h>
#include <sley/sley.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct job {
    char **urls;
    size_t count, at_once;
    sley_ns limit;
    const char *ca_file;
    size_t begun, ended, succeeded, bytes;
} job;

static ssize_t count_bytes(const void *data, size_t size, void *arg)
{
    (void)data;
    ((job *)arg)->bytes += size;
    return 0;
}

static void fetch_one(job *j, const char *url)
{
    sley_http_request request = {.url = url, .sink = count_bytes, .arg = j, .ca_file = j->ca_file};
    sley_http_response response;
    ssize_t status = sley_await(sley_timeout(j->limit, sley_http_fetch(&request, &response)));
    printf("[%zu/%zu] %s: ", ++j->ended, j->count, url);
    if (status < 0)
        printf("%s (%s)\n", sley_strerror(status), response.why);
    else
        printf("%zd, %zu bytes\n", status, response.body_size);
    fflush(stdout);
    j->succeeded += status >= 200 && status < 300;
    sley_http_response_free(&response);
}

/* The workers share one thread, so the job needs no lock. */
static ssize_t work(void *arg)
{
    job *j = arg;
    while (j->begun < j->count && !sley_cancelled())
        fetch_one(j, j->urls[j->begun++]);
    return 0;
}

static ssize_t start_workers(void *arg)
{
    job *j = arg;
    for (size_t i = 0; i < j->at_once && j->begun < j->count; i++)
        sley_start(sley_task(work, j));
    return 0;
}

static ssize_t show_progress(void *arg)
{
    const job *j = arg;
    while (sley_await(sley_sleep(SLEY_MS(500))) == 0)
        fprintf(stderr, "%zu of %zu done, %zu bytes so far\n", j->ended, j->count, j->bytes);
    return 0;
}

/* Gives 0 for anything but a number from 0.001 to 1,000,000. */
static double number(const char *text)
{
    char *end;
    double value = strtod(text, &end);
    return !*end && value >= 1e-3 && value <= 1e6 ? value : 0;
}

static bool parse_arguments(job *j, int argc, char **argv)
{
    for (int option; (option = getopt(argc, argv, "j:t:c:")) != -1;) {
        if (option == 'j')
            j->at_once = (size_t)number(optarg);
        else if (option == 't')
            j->limit = SLEY_MS(1000 * number(optarg));
        else if (option == 'c')
            j->ca_file = optarg;
        else
            return false;
    }
    j->urls = argv + optind;
    j->count = (size_t)(argc - optind);
    return j->count > 0 && j->at_once > 0 && j->limit > 0;
}

int main(int argc, char **argv)
{
    job j = {.at_once = 4, .limit = SLEY_S(60)};
    if (!parse_arguments(&j, argc, argv)) {
        fprintf(stderr, "usage: fetch [-j N] [-t SECONDS] [-c CA_FILE] URL...\n"
                        "  -j  how many to fetch at a time, 1 or more (4)\n"
                        "  -t  the time limit of each, over 0 (60)\n"
                        "  -c  the authorities to trust (the system's)\n");
        return 2;
    }
    sley_await(sley_any_of(sley_signal(SIGINT), sley_task(show_progress, &j),
                           sley_scope(sley_task(start_workers, &j))));
    printf("fetched %zu of %zu, %zu bytes\n", j.succeeded, j.count, j.bytes);
    return j.succeeded < j.count;
}
