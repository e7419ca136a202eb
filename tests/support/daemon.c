/* Runs daemon.sh and certificates.sh in temporary folders. */
#include "daemon.h"

#include "scratch.h"
#include "script.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

static const char *path_in(const char *folder, const char *name)
{
    static char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

/* Valid until the next call. */
static const char *log_in(const char *folder)
{
    static char text[16384];
    FILE *log = fopen(path_in(folder, "log"), "rb");
    assert_non_null(log);
    text[fread(text, 1, sizeof text - 1, log)] = '\0';
    (void)fclose(log);
    return text;
}

static void run_in(const char *folder, const char *path, const char *first, const char *second)
{
    if (script_wait(script_start(folder, path, first, second)) != 0)
        fail_msg("%s failed:\n%s", path, log_in(folder));
}

void run_shell(const char *folder, const char *commands)
{
    run_in(folder, "/bin/sh", "-ec", commands);
}

/* While both have SO_REUSEADDR the server can bind it too, but the kernel gives it to no other. */
static struct port reserve_port(void)
{
    struct port port = closed_port(LOOPBACK4);
    assert_int_equal(setsockopt(port.fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), 0);
    return port;
}

/* Reserves the port's number for UDP too, or gives -1 if that is taken. The socket is connected to
 * itself, so that it takes no datagram that is meant for the server. */
static int reserve_for_udp(const struct port *port)
{
    struct sockaddr_in address;
    socklen_t size = sizeof address;
    assert_int_equal(getsockname(port->fd, (struct sockaddr *)&address, &size), 0);
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    assert_true(fd >= 0);
    if (bind(fd, (struct sockaddr *)&address, size) != 0) {
        close(fd);
        return -1;
    }
    assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&address, size), 0);
    return fd;
}

void daemon_open(struct daemon *d, const char *kind)
{
    *d = (struct daemon){.kind = kind};
    script_make_folder(d->folder, sizeof d->folder);
    for (size_t i = 0; i < COUNT_OF(d->ports); i++)
        d->ports[i] = reserve_port();
    d->udp = -1;
    while (strcmp(kind, "dnsmasq") == 0 && (d->udp = reserve_for_udp(&d->ports[0])) < 0) {
        close(d->ports[0].fd);
        d->ports[0] = reserve_port();
    }
    put_text(path_in(d->folder, "settings"), "");
}

void daemon_configure(struct daemon *d, const char *format, ...)
{
    FILE *settings = fopen(path_in(d->folder, "settings"), "ab");
    assert_non_null(settings);
    va_list arguments;
    va_start(arguments, format);
    (void)vfprintf(settings, format, arguments);
    va_end(arguments);
    (void)fputc('\n', settings);
    assert_int_equal(fclose(settings), 0);
}

static bool is_postgres(const struct daemon *d) { return strcmp(d->kind, "postgres") == 0; }

static bool answers(const struct daemon *d)
{
    /* It listens some time before it lets anybody in. */
    if (is_postgres(d))
        return strstr(log_in(d->folder), "ready to accept connections") != NULL;
    /* For a connection it would fork a child, which could hold its ports after a kill. */
    if (strcmp(d->kind, "dnsmasq") == 0)
        return strstr(log_in(d->folder), "started, version") != NULL;
    /* It opens its ports one by one, and then writes this file. */
    if (strcmp(d->kind, "nginx") == 0)
        return unlink(path_in(d->folder, "nginx.pid")) == 0;
    struct sockaddr_in address;
    socklen_t size = sizeof address;
    assert_int_equal(getsockname(d->ports[0].fd, (struct sockaddr *)&address, &size), 0);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_true(fd >= 0);
    bool connected = connect(fd, (struct sockaddr *)&address, size) == 0;
    close(fd);
    return connected;
}

void daemon_start(struct daemon *d)
{
    assert_int_equal(d->pid, 0);
    const char *port = strchr(d->ports[0].address, ':') + 1;
    assert_int_equal(setenv("SLEY_SERVERS", SLEY_SERVERS, 0), 0);
    d->pid = script_start(d->folder, SLEY_TEST_SUPPORT "/daemon.sh", d->kind, port);
    while (!answers(d)) {
        if (script_has_ended(d->pid)) {
            d->pid = 0;
            fail_msg("%s did not start (./dev test unpacks it):\n%s", d->kind, log_in(d->folder));
        }
        block_for(SLEY_MS(2));
    }
}

void daemon_kill(struct daemon *d)
{
    assert_true(d->pid > 0);
    /* Under SIGKILL PostgreSQL would leave its shared memory behind. */
    script_signal(d->pid, is_postgres(d) ? SCRIPT_QUIT : SCRIPT_KILL);
    (void)script_wait(d->pid);
    d->pid = 0;
}

void daemon_pause(struct daemon *d) { script_signal(d->pid, SCRIPT_STOP); }
void daemon_resume(struct daemon *d) { script_signal(d->pid, SCRIPT_CONTINUE); }

void daemon_close(struct daemon *d)
{
    if (d->pid > 0)
        daemon_kill(d);
    for (size_t i = 0; i < COUNT_OF(d->ports); i++)
        close(d->ports[i].fd);
    if (d->udp >= 0)
        close(d->udp);
    remove_folder(d->folder);
}

static struct daemon *kept;

static void close_kept(void) { daemon_close(kept); }

void daemon_keep(struct daemon *d)
{
    assert_null(kept);
    kept = d;
    /* The harness would take them for a leak. The server holds its own port by now. */
    for (size_t i = 0; i < COUNT_OF(d->ports); i++) {
        close(d->ports[i].fd);
        d->ports[i].fd = -1;
    }
    assert_int_equal(atexit(close_kept), 0);
}

const char *postgres_conninfo(const char *address)
{
    static char text[256];
    (void)snprintf(text, sizeof text,
                   "host=127.0.0.1 port=%s user=test dbname=postgres passfile=/nonexistent "
                   "sslmode=disable gssencmode=disable",
                   strchr(address, ':') + 1);
    return text;
}

static char certificates[256];

static void remove_certificates(void) { remove_folder(certificates); }

const char *certificate_path(const char *name)
{
    static char paths[32][sizeof certificates + 32];
    if (!certificates[0]) {
        script_make_folder(certificates, sizeof certificates);
        assert_int_equal(atexit(remove_certificates), 0);
        run_in(certificates, SLEY_TEST_SUPPORT "/certificates.sh", ".", NULL);
    }
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (!paths[i][0])
            (void)snprintf(paths[i], sizeof paths[i], "%s/%s", certificates, name);
        if (strcmp(paths[i] + strlen(certificates) + 1, name) == 0)
            return paths[i];
    }
    fail_msg("too many names of certificates");
    return NULL;
}
