/* The cases of the HTTP client. */
#include "../http_fetch.h"
#include "cases.h"

#include <sley/http.h>

static long fetches_left;

static ssize_t fetch_until_done(void *url)
{
    while (fetches_left-- > 0) {
        sley_http_response response;
        ssize_t status = sley_await(sley_http_get(url, &response));
        check_fetched(status, response.body, response.body_size);
        sley_http_response_free(&response);
    }
    return 0;
}

static double fetch(long n, int at_once)
{
    int64_t t = cpu_ns();
    void *url = (void *)fetch_url();
    fetches_left = n;
    for (int i = 0; i < at_once; i++)
        CHECK(sley_start(sley_task(fetch_until_done, url)) == 0);
    CHECK(sley_run() >= 0 && fetches_left < 0);
    return average(cpu_ns() - t, n);
}

static double fetch_1(long n) { return fetch(n, 1); }
static double fetch_64(long n) { return fetch(n, FAN); }

const bench_case http_fetch_cases[] = {
    {"http-fetch-1", fetch_1, NULL},
    {"http-fetch-64", fetch_64, NULL},
    {NULL, NULL, NULL},
};
