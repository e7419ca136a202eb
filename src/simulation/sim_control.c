/* The calls by which a program makes things go wrong in its simulation. */
#include "base/options.h"
#include "platform/io/signal.h"
#include "platform/sim/world.h"

#include <sley/addr.h>

#include <errno.h>
#include <string.h>

#define LONGEST_DELAY SLEY_S(365 * 86400)

static int need_world(const char *call)
{
    if (sley__sim)
        return 0;
    sley_log("%s needs a simulation: set SLEY_BACKEND=sim, or use sley_sim_search", call);
    return -ENOTSUP;
}

static int read_endpoint(sley__sim_endpoint *out, const char *text)
{
    *out = (sley__sim_endpoint){0};
    if (!text || sley__ip_parse(&out->host, AF_INET6, text))
        return 0;
    sley_addr addr = {.storage.ss_family = AF_INET};
    sley__sim_name name;
    if (!sley__ip_parse(&((struct sockaddr_in *)&addr.storage)->sin_addr, AF_INET, text) &&
        sley_addr_parse(&addr, text) < 0)
        return -EINVAL;
    if (sley__sim_name_read(&name, AF_INET6, &addr.storage, addr.length) < 0) {
        sley_log("\"%s\" is no place on the network: Unix sockets have no faults", text);
        return -EINVAL;
    }
    *out = name.endpoint;
    return 0;
}

static int read_endpoints(sley__sim_endpoint out[2], const char *a, const char *b, const char *call)
{
    int status = need_world(call);
    if (status == 0)
        status = read_endpoint(&out[0], a);
    return status < 0 ? status : read_endpoint(&out[1], b);
}

static bool is_chance(double chance) { return chance >= 0 && chance <= 1; }
static bool is_delay(sley_ns delay) { return delay >= 0 && delay <= LONGEST_DELAY; }

int sley_sim_set_faults(const char *from, const char *to, const sley_sim_faults *faults)
{
    sley__sim_rule wanted = {.faults = faults ? *faults : (sley_sim_faults){0}};
    const sley_sim_faults *f = &wanted.faults;
    int status = read_endpoints(wanted.endpoints, from, to, __func__);
    if (status < 0 || !sley__options_known(faults))
        return status < 0 ? status : -EINVAL;
    if (is_delay(f->delay) && is_delay(f->jitter) && is_chance(f->loss) &&
        is_chance(f->duplication) && is_chance(f->reordering) && is_chance(f->reset))
        return sley__sim_rules_add(&sley__sim->rules, &wanted);
    sley_log("%s takes chances from 0 to 1 (0.1 is 10%%), and times from 0 to a year", __func__);
    return -EINVAL;
}

int sley_sim_partition(const char *a, const char *b)
{
    sley__sim_rule wanted = {0};
    int status = read_endpoints(wanted.endpoints, a, b, __func__);
    return status < 0 ? status : sley__sim_rules_add(&sley__sim->partitions, &wanted);
}

int sley_sim_heal(const char *a, const char *b)
{
    sley__sim_endpoint endpoints[2];
    int status = read_endpoints(endpoints, a, b, __func__);
    if (status == 0)
        sley__sim_rules_remove(&sley__sim->partitions, endpoints, true);
    return status;
}

ssize_t sley_sim_reset(const char *a, const char *b)
{
    sley__sim_endpoint endpoints[2];
    int status = read_endpoints(endpoints, a, b, __func__);
    return status < 0 ? status : sley__sim_streams_reset(endpoints);
}

/* Reads IP addresses that spaces or commas part. One that is named twice counts once. */
static bool read_addresses(sley__sim_answer *answer, const char *text)
{
    static const char gaps[] = " ,\t\r\n";
    for (size_t size; *(text += strspn(text, gaps)); text += size) {
        char word[SLEY__HOST_TEXT] = "";
        struct in6_addr ip;
        size = strcspn(text, gaps);
        memcpy(word, text, size < sizeof word ? size : 0);
        int family = strchr(word, ':') ? AF_INET6 : AF_INET;
        if (!sley__ip_parse(&ip, family, word))
            return false;
        sley__ip_format(&ip, family, word);
        size_t index = 0;
        while (index < answer->count && strcmp(answer->addresses[index], word) != 0)
            index++;
        if (index == SLEY__SIM_MOST_ADDRESSES)
            return false;
        memcpy(answer->addresses[index], word, sizeof word);
        answer->count += index == answer->count;
    }
    return true;
}

int sley_sim_set_host(const char *name, const sley_sim_host *host)
{
    if (need_world(__func__) < 0)
        return -ENOTSUP;
    if (!sley__options_known(host))
        return -EINVAL;
    const sley_sim_host *h = host ? host : &(sley_sim_host){0};
    sley__sim_answer answer = {.delay = h->delay, .jitter = h->jitter, .error = h->error};
    if (name && (!*name || strlen(name) >= SLEY__SIM_NAME_SIZE || strpbrk(name, ":/ \t\r\n"))) {
        sley_log("%s takes a name alone, such as \"db.test\", not \"%.255s\"", __func__, name);
        return -EINVAL;
    }
    if (h->addresses && !read_addresses(&answer, h->addresses)) {
        sley_log("%s takes up to %d IP addresses with no ports, such as \"10.0.0.1 ::1\", not "
                 "\"%.255s\"",
                 __func__, SLEY__SIM_MOST_ADDRESSES, h->addresses);
        return -EINVAL;
    }
    if (!is_delay(h->delay) || !is_delay(h->jitter) || h->error > 0) {
        sley_log("%s takes times from 0 to a year, and an error that is negative", __func__);
        return -EINVAL;
    }
    if (!answer.error && answer.count == 0)
        answer.error = -SLEY_ENONAME;
    return sley__sim_set_host(name ? name : "", &answer);
}

int sley_sim_raise(int signo)
{
    if (need_world(__func__) < 0)
        return -ENOTSUP;
    if (signo < 1 || signo > SLEY__LAST_SIGNAL) {
        sley_log("%s: there is no signal %d", __func__, signo);
        return -EINVAL;
    }
    if (sley__sim_deliver_signal(signo))
        return 0;
    sley_log("%s: nothing in the simulation catches signal %d", __func__, signo);
    return -ESRCH;
}

int sley_sim_step_wall(sley_ns by)
{
    if (need_world(__func__) < 0)
        return -ENOTSUP;
    sley_ns wall = sley__sim->now + sley__sim->wall_offset;
    if (by < -wall || by > SLEY__SIM_END_OF_TIME - wall) {
        sley_log("%s cannot take the wall clock out of the years 1970 to 2116", __func__);
        return -EINVAL;
    }
    sley__sim->wall_offset += by;
    return 0;
}

int sley_sim_stall(sley_ns duration)
{
    if (need_world(__func__) < 0)
        return -ENOTSUP;
    if (duration < 0) {
        sley_log("%s cannot move the steady clock backwards", __func__);
        return -EINVAL;
    }
    sley__sim_sleep(duration);
    return 0;
}

int sley_sim_set_blocking_delay(sley_ns delay, sley_ns jitter)
{
    if (need_world(__func__) < 0)
        return -ENOTSUP;
    if (!is_delay(delay) || !is_delay(jitter)) {
        sley_log("%s takes times from 0 to a year", __func__);
        return -EINVAL;
    }
    sley__sim->scheduler.call_delay = delay;
    sley__sim->scheduler.call_jitter = jitter;
    return 0;
}
