/* Looks up names in a simulation, which knows localhost and literal addresses only. */
#include "platform/sim/sim.h"

static bool is_localhost(const char *host)
{
    static const char lower[] = "localhost", upper[] = "LOCALHOST";
    for (size_t i = 0; i < sizeof lower; i++)
        if (host[i] != lower[i] && host[i] != upper[i])
            return false;
    return true;
}

static ssize_t resolve(sley_addr **out, const char *host, const char *service)
{
    ssize_t count = sley__resolve_literal(out, is_localhost(host) ? "127.0.0.1" : host, service);
    if (count == -SLEY_ENONAME)
        return sley__sim_refuse("looking up a name other than localhost");
    return count;
}

static ssize_t refuse(sley_addr **out, const char *host, const char *service)
{
    (void)out, (void)host, (void)service;
    return sley__sim_refuse("looking up a name outside the simulated thread");
}

const sley__names sley__sim_names = {.resolve = resolve};
const sley__names sley__sim_offline_names = {.resolve = refuse};
