/* Looks up names in a simulation, which knows the hosts that the test has given, and localhost. */
#include "base/ascii.h"
#include "platform/sim/world.h"

#include <sley/library.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* In lower case and without a final dot, as names are compared. */
static bool normalise(char out[SLEY__SIM_NAME_SIZE], const char *name)
{
    size_t size = strlen(name);
    size -= size > 1 && name[size - 1] == '.';
    if (size >= SLEY__SIM_NAME_SIZE)
        return false;
    for (size_t i = 0; i < size; i++)
        out[i] = (char)sley__ascii_lower(name[i]);
    out[size] = '\0';
    return true;
}

static sley__sim_host *find(const char *name)
{
    sley__entry *entry = sley__table_find(&sley__sim->hosts_by_name, sley__key_with(1, name));
    sley__sim_host *host = entry ? sley__container_of(entry, sley__sim_host, entry) : NULL;
    return host && strcmp(host->name, name) == 0 ? host : NULL;
}

int sley__sim_set_host(const char *name, const sley__sim_answer *answer)
{
    char normal[SLEY__SIM_NAME_SIZE];
    if (!normalise(normal, name))
        return -EINVAL;
    sley__sim_host *host = find(normal);
    if (!host) {
        host = calloc(1, sizeof *host);
        if (!host)
            return -ENOMEM;
        memcpy(host->name, normal, strlen(normal));
        sley__list_push(&sley__sim->hosts, &host->link);
        sley__table_add(&sley__sim->hosts_by_name, &host->entry, sley__key_with(1, normal));
    }
    host->answer = *answer;
    return 0;
}

/* NULL if the test has said nothing that covers the name. */
static const sley__sim_answer *answer_for(const char *name)
{
    static const sley__sim_answer loopback = {.count = 1, .addresses = {"127.0.0.1"}};
    char normal[SLEY__SIM_NAME_SIZE] = "";
    const sley__sim_host *host = normalise(normal, name) ? find(normal) : NULL;
    if (!host && strcmp(normal, "localhost") == 0)
        return &loopback;
    host = host ? host : find("");
    return host ? &host->answer : NULL;
}

static ssize_t store_addresses(sley_addr **out, const sley__sim_answer *answer, const char *service)
{
    sley_addr *all = calloc(answer->count, sizeof *all);
    if (!all)
        return -ENOMEM;
    for (size_t i = 0; i < answer->count; i++) {
        sley_addr *one;
        ssize_t status = sley__resolve_literal(&one, answer->addresses[i], service);
        if (status < 0) {
            free(all);
            return status;
        }
        all[i] = *one;
        free(one);
    }
    *out = all;
    return (ssize_t)answer->count;
}

/* It runs on a simulated thread, which the delay holds as a slow name server would. */
static ssize_t resolve_all(sley_addr **out, const char *host, const char *service)
{
    ssize_t count = sley__resolve_literal(out, host, service);
    if (count != -SLEY_ENONAME)
        return count;
    const sley__sim_answer *known = answer_for(host);
    if (!known) {
        sley_log("looking up \"%s\" cannot be simulated until sley_sim_set_host describes it",
                 host);
        return -ENOTSUP;
    }
    sley__sim_answer answer = *known;
    sley__sim_sleep(answer.delay + sley__sim_up_to(answer.jitter));
    return answer.error ? answer.error : store_addresses(out, &answer, service);
}

static ssize_t resolve(sley_addr **out, const char *host, const char *service, int family)
{
    ssize_t count = resolve_all(out, host, service), kept = 0;
    for (ssize_t i = 0; i < count; i++)
        if (family == AF_UNSPEC || (*out)[i].storage.ss_family == family)
            (*out)[kept++] = (*out)[i];
    if (count < 0 || kept > 0)
        return count < 0 ? count : kept;
    free(*out);
    *out = NULL;
    return -SLEY_ENONAME;
}

/* ---- From an address to its name ---- */

/* One IPv6 address has many spellings. */
static bool same_ip(const char *a, const char *b)
{
    struct in6_addr first, second;
    if (sley__ip_parse(&first, AF_INET6, a) && sley__ip_parse(&second, AF_INET6, b))
        return memcmp(first.s6_addr, second.s6_addr, sizeof first.s6_addr) == 0;
    return strcmp(a, b) == 0;
}

/* The first name that was given the address, or NULL. */
static const char *name_at(const char *ip)
{
    sley__list_for_each (link, &sley__sim->hosts) {
        const sley__sim_host *host = sley__container_of(link, sley__sim_host, link);
        for (size_t i = 0; *host->name && i < host->answer.count; i++)
            if (same_ip(host->answer.addresses[i], ip))
                return host->name;
    }
    return same_ip(ip, "127.0.0.1") && !find("localhost") ? "localhost" : NULL;
}

static ssize_t reverse(char name[SLEY_HOST_TEXT], const char *ip)
{
    const char *found = name_at(ip);
    const sley__sim_answer *known = found ? answer_for(found) : NULL;
    if (!known)
        return -SLEY_ENONAME;
    size_t length = strlen(found);
    memcpy(name, found, length + 1);
    int error = known->error;
    sley__sim_sleep(known->delay + sley__sim_up_to(known->jitter));
    return error ? error : (ssize_t)length;
}

/* ---- Outside the simulated threads ---- */

static ssize_t refuse(sley_addr **out, const char *host, const char *service, int family)
{
    (void)out, (void)host, (void)service, (void)family;
    return sley__sim_refuse("looking up a name outside the simulated thread");
}

static ssize_t refuse_reverse(char name[SLEY_HOST_TEXT], const char *ip)
{
    *name = '\0';
    return refuse(NULL, ip, "", AF_UNSPEC);
}

const sley__names sley__sim_names = {.resolve = resolve, .reverse = reverse};
const sley__names sley__sim_offline_names = {.resolve = refuse, .reverse = refuse_reverse};
