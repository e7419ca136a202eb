/* Finds the case that the command line names. */
#include "cases.h"

int main(int argc, char **argv)
{
    static const bench_case *const tables[] = {
        flow_cases,   time_cases,   thread_cases,     sync_cases,  pattern_cases, server_cases,
        stream_cases, system_cases, http_fetch_cases, redis_cases, sim_cases,     start_cases};
    int status = UNSUPPORTED;
    for (size_t i = 0; status == UNSUPPORTED && i < sizeof tables / sizeof(void *); i++)
        status = bench_main(argc, argv, tables[i]);
    return status;
}
