/* Keeps libcurl from the resolver. The one file that includes this defines on_lookup(). */
#ifndef SLEY_TESTS_CURL_LOOKUPS_H
#define SLEY_TESTS_CURL_LOOKUPS_H

#include <netdb.h>

/* Called for each name, which is then not found. */
static void on_lookup(const char *name);

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name,misc-definitions-in-headers)
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found)
{
    (void)service, (void)hints, (void)found;
    on_lookup(name);
    return EAI_NONAME;
}

#endif
