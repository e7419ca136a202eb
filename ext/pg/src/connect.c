/* Makes a connection without blocking the loop.
 *
 * libpq goes from host to host by its own rules. Its steps read certificates and hash passwords, so
 * they run as blocking calls, and the waits between them are on the loop. In this mode libpq has no
 * time limit and no call to skip a host, so after a timeout it starts again without that host. */
#include "hosts.h"

#include <stdlib.h>

typedef struct attempt {
    sley__pg_connection *connection;
    char *lists[SLEY__PG_FIELDS];
    PostgresPollingStatusType need;
    size_t target; /* The one that is being tried. */
} attempt;

static void hear_notice(void *arg, const PGresult *notice)
{
    sley__pg_connection *connection = arg;
    const sley_pg_options *options = &connection->client->options;
    const char *severity = PQresultErrorField(notice, PG_DIAG_SEVERITY_NONLOCALIZED);
    const char *message = PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY);
    connection->heard = true;
    if (options->notice && message)
        options->notice(severity ? severity : "NOTICE", message, options->arg);
}

/* Of two settings the later holds, and `dbname` stands for the whole connection string. Keepalive
 * finds a server that has vanished in two minutes, where the system would take two hours. */
static ssize_t take_first_step(void *arg)
{
    attempt *self = arg;
    sley__pg_connection *connection = self->connection;
    const char *keys[] = {"keepalives_idle",
                          "keepalives_interval",
                          "keepalives_count",
                          "dbname",
                          "host",
                          "hostaddr",
                          "port",
                          NULL};
    const char *values[] = {"60",
                            "10",
                            "6",
                            connection->client->conninfo,
                            self->lists[SLEY__PG_HOST],
                            self->lists[SLEY__PG_ADDRESS],
                            self->lists[SLEY__PG_PORT],
                            NULL};
    connection->conn = PQconnectStartParams(keys, values, true);
    if (!connection->conn)
        return -ENOMEM;
    (void)PQsetNoticeReceiver(connection->conn, hear_notice, connection);
    self->need =
        PQstatus(connection->conn) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
    return 0;
}

static ssize_t take_next_step(void *arg)
{
    attempt *self = arg;
    self->need = PQconnectPoll(self->connection->conn);
    return 0;
}

sley_op *sley__pg_polled(int fd, PostgresPollingStatusType need)
{
    return sley_fd_wait(fd, need == PGRES_POLLING_READING ? POLLIN : POLLOUT);
}

static ssize_t begin(attempt *self, const sley__pg_hosts *hosts)
{
    ssize_t status = 0;
    for (int field = 0; field < SLEY__PG_FIELDS; field++) {
        self->lists[field] = sley__pg_hosts_join(hosts, field);
        if (!self->lists[field])
            status = -ENOMEM;
    }
    if (status == 0)
        status = sley_await(sley_blocking(take_first_step, self));
    for (int field = 0; field < SLEY__PG_FIELDS; field++)
        free(self->lists[field]);
    return status;
}

/* Gives -ETIMEDOUT if `self->target` has had its time. */
static ssize_t try_hosts(attempt *self, const sley__pg_hosts *hosts, sley_pg_result *result)
{
    ssize_t status = begin(self, hosts);
    PGconn *conn = self->connection->conn;
    sley_ns since = sley_now();
    while (status == 0 && self->need != PGRES_POLLING_OK && self->need != PGRES_POLLING_FAILED) {
        size_t target = sley__pg_hosts_current(hosts, conn);
        if (target != self->target)
            since = sley_now();
        self->target = target;
        sley_ns left = hosts->timeout - (sley_now() - since);
        status = sley_await(sley_timeout(left, sley__pg_polled(PQsocket(conn), self->need)));
        if (status >= 0)
            status = sley_await(sley_blocking(take_next_step, self));
    }
    if (status == -ETIMEDOUT)
        return sley__pg_fail(result, status,
                             "the server at \"%s\", port %s, did not answer in time", PQhost(conn),
                             PQport(conn));
    if (status == 0 && (self->need == PGRES_POLLING_FAILED || PQsetnonblocking(conn, true) != 0))
        return sley__pg_fail(result, -ENOTCONN, "%s", PQerrorMessage(conn));
    return status;
}

static ssize_t connect_to_any(sley__pg_connection *connection, sley__pg_hosts *hosts,
                              sley_pg_result *result)
{
    while (hosts->count > 0) {
        attempt self = {.connection = connection};
        ssize_t status = try_hosts(&self, hosts, result);
        if (status < 0)
            sley__pg_disconnect(connection);
        if (status != -ETIMEDOUT)
            return status;
        sley__pg_hosts_remove(hosts, self.target);
    }
    return -ENOTCONN;
}

ssize_t sley__pg_connect(sley__pg_connection *connection, sley_pg_result *result)
{
    if (sley_sim_offline())
        return sley__pg_sim_connect(connection, result);
    sley__pg_hosts hosts = {0};
    ssize_t status = sley__pg_hosts_find(&hosts, connection->client, result);
    if (status == 0)
        status = connect_to_any(connection, &hosts, result);
    free(hosts.targets);
    if (status == 0)
        result->why[0] = '\0'; /* It may tell of a host that was passed over. */
    else if (status != -ENOTCONN)
        (void)sley__pg_fail_plainly(result, status);
    return status == 0 || status == -ECANCELED || status == -ENOMEM ? status : -ENOTCONN;
}

void sley__pg_disconnect(sley__pg_connection *connection)
{
    PQfinish(connection->conn);
    connection->conn = NULL;
    connection->simulated = 0;
}

PGTransactionStatusType sley__pg_state(const sley__pg_connection *connection)
{
    return connection->simulated ? connection->simulated_state
                                 : PQtransactionStatus(connection->conn);
}

bool sley__pg_is_up(const sley__pg_connection *connection)
{
    return sley__pg_state(connection) != PQTRANS_UNKNOWN;
}

bool sley__pg_in_transaction(const sley__pg_connection *connection)
{
    PGTransactionStatusType state = sley__pg_state(connection);
    return state == PQTRANS_INTRANS || state == PQTRANS_INERROR;
}
