/* The client that is used where none is given. */
#include "internal.h"

static _Atomic(sley_tls *) default_client;
static sley_mutex default_client_lock;

static ssize_t make_default_client(void *why)
{
    sley_tls *made, *none = NULL;
    int result = sley_tls_client_create(&made, NULL, why);
    if (!atomic_compare_exchange_strong(&default_client, &none, made))
        sley_tls_destroy(made);
    return result;
}

/* Reading the system's authorities takes tens of milliseconds, so it is done once, off the loop.
 * A simulation does it on the spot: a wait in its first run alone would keep that from replaying.
 */
int sley__tls_default_client(sley_tls **out, char *why)
{
    ssize_t result = 0;
    if (!default_client && sley_sim_seed()) {
        result = make_default_client(why);
    } else if (!default_client &&
               (result = sley_await(sley_mutex_lock(&default_client_lock))) == 0) {
        if (!default_client)
            result = sley_await(sley_blocking(make_default_client, why));
        sley_mutex_unlock(&default_client_lock);
    }
    *out = default_client;
    return (int)result;
}
