/* A web server, with optional static files and TLS. */
#include "../serving.h"
#include "routes.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char usage[] =
    "usage: http_server [OPTION...] ADDRESS [THREADS]\n"
    "for example: http_server -d public 127.0.0.1:8080 4\n"
    "THREADS is from 1 (the default) to 4096, or 0 for one on each CPU.\n"
    "  -d FOLDER   serve its files, except symbolic links and names that begin with a dot\n"
    "  -c FILE     speak TLS with this PEM certificate chain; SIGHUP reads it again\n"
    "  -k FILE     its key, if that is not in the same file\n"
    "  -i SECONDS  drop a client that is idle this long; 30 by default\n";

#ifndef SIGHUP
#define SIGHUP 0 /* The system has no such signal, so the certificate is read only once. */
#endif

struct settings {
    const char *address, *folder, *cert_file, *key_file;
    double threads, idle_s;
};

struct server {
    struct settings settings;
    sley_web_router *router;
    sley_tls *tls;
    sley_signals *signals;
    sley_listener *listener;
    sley_pool *pool;
    char why[SLEY_TLS_WHY];
};

static bool parse_number(double *out, const char *text, double least, double most)
{
    char *end;
    *out = strtod(text, &end);
    return end != text && !*end && *out >= least && *out <= most;
}

static bool parse_arguments(struct settings *out, int argc, char **argv)
{
    *out = (struct settings){.threads = 1, .idle_s = 30};
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread yet. */
    for (int option; (option = getopt(argc, argv, "d:c:k:i:")) != -1;) {
        if (option == 'd')
            out->folder = optarg;
        else if (option == 'c')
            out->cert_file = optarg;
        else if (option == 'k')
            out->key_file = optarg;
        else if (option != 'i' || !parse_number(&out->idle_s, optarg, 0.001, 1e6))
            return false;
    }
    out->address = argv[optind];
    if (argc - optind == 2)
        return parse_number(&out->threads, argv[optind + 1], 0, 4096) &&
               out->threads == (int)out->threads;
    return argc - optind == 1;
}

static ssize_t reload_certificate(void *arg)
{
    struct server *server = arg;
    return sley_tls_set_certificate(server->tls, NULL, server->settings.cert_file,
                                    server->settings.key_file, server->why);
}

static ssize_t obey_signals(void *arg)
{
    struct server *server = arg;
    ssize_t signo;
    while ((signo = sley_await(sley_signals_wait(server->signals))) == SIGHUP) {
        if (sley_await(sley_blocking(reload_certificate, server)) == 0)
            puts("reloaded the certificate");
        else
            printf("kept the old certificate: %s\n", server->why);
        fflush(stdout);
    }
    return signo;
}

static ssize_t serve_and_obey_signals(struct server *server)
{
    ssize_t served = announce(stdout, server->listener);
    if (served < 0)
        return served;
    sley_ns idle = SLEY_S(server->settings.idle_s);
    sley_web_options options = {.executor = server->pool ? sley_pool_executor(server->pool) : NULL,
                                .tls = server->tls,
                                .grace = SLEY_S(2),
                                .head_timeout = idle,
                                .body_timeout = idle,
                                .send_timeout = idle,
                                .idle_timeout = idle};
    sley_op *serve = sley_web_serve(server->listener, sley_web_dispatch, server->router, &options);
    ssize_t winner =
        sley_await(sley_any_of(sley_into(&served, serve), sley_task(obey_signals, server)));
    return winner == 0 ? served : winner;
}

static int check_folder(const char *folder, char why[SLEY_TLS_WHY])
{
    struct stat facts;
    int result = stat(folder, &facts) < 0 ? -errno : S_ISDIR(facts.st_mode) ? 0 : -ENOTDIR;
    if (result < 0)
        snprintf(why, SLEY_TLS_WHY, "%s: %s", folder, sley_strerror(result));
    return result;
}

static int open_server(struct server *server)
{
    const struct settings *settings = &server->settings;
    int result = settings->folder ? check_folder(settings->folder, server->why) : 0;
    if (result == 0)
        result = routes_create(&server->router, settings->folder);
    if (result == 0 && (settings->cert_file || settings->key_file)) {
        sley_tls_options options = {.cert_file = settings->cert_file,
                                    .key_file = settings->key_file,
                                    .alpn = sley_web_alpn(),
                                    .handshake_timeout = SLEY_S(settings->idle_s)};
        result = sley_tls_server_create(&server->tls, &options, server->why);
    }
    if (result == 0)
        result = sley_signals_create(&server->signals, (int[]){SIGINT, SIGTERM, SIGHUP},
                                     server->tls && SIGHUP != 0 ? 3 : 2);
    if (result == 0)
        result = sley_listen(&server->listener, settings->address, NULL);
    if (result == 0 && settings->threads != 1)
        result =
            sley_pool_create(&server->pool, settings->threads > 0 ? (int)settings->threads : -1);
    return result;
}

static void close_server(struct server *server)
{
    sley_listener_close(server->listener);
    sley_pool_destroy(server->pool);
    sley_signals_destroy(server->signals);
    sley_tls_destroy(server->tls);
    sley_web_router_destroy(server->router);
}

int main(int argc, char **argv)
{
    struct server server = {0};
    if (!parse_arguments(&server.settings, argc, argv)) {
        fputs(usage, stderr);
        return 2;
    }
    ssize_t result = open_server(&server);
    const char *why = result < 0 && server.why[0] ? server.why : NULL;
    if (result == 0)
        result = serve_and_obey_signals(&server);
    if (result < 0)
        fprintf(stderr, "http_server: cannot serve %s: %s\n", server.settings.address,
                why ? why : sley_strerror(result));
    close_server(&server);
    return result < 0;
}
