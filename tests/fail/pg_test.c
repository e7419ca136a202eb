/* Faults in the PostgreSQL client. */
#include "sweep.h"

#include <sley/pg.h>

#include <string.h>

static const char *start_postgres(void)
{
    daemon_open(&peer, "postgres");
    /* A trial whose cancel fails must not leave its statement sleeping. */
    daemon_configure(&peer, "client_connection_check_interval = 100");
    daemon_start(&peer);
    return postgres_conninfo(peer.ports[0].address);
}

static ssize_t echo(sley_pg *connection, void *unused)
{
    (void)unused;
    sley_pg_result result;
    ssize_t status = sley_await(sley_pg_query(connection, &result, "select $1", "hello"));
    if (status == 0)
        check(strcmp(sley_pg_text(&result, 0, 0), "hello") == 0);
    sley_pg_result_clear(&result);
    return status;
}

static ssize_t transact(sley_pg *connection, void *unused)
{
    return sley_await(sley_pg_transaction(connection, NULL, echo, unused));
}

/* One scenario has every op, since each would have to start a server. */
static void statements(void)
{
    sley_pg *db;
    sley_pg_options options = {.cancel_timeout = in_trial() ? SLEY_MS(200) : 0};
    /* The connecting threads end as soon as they are idle, and so hide no leak. */
    (void)sley_blocking_configure(&(sley_blocking_options){.idle = SLEY_MS(2)});
    if (ok(sley_pg_create(&db, scenario_peer(), &options)) &&
        succeeds(sley_pg_lease(db, NULL, transact, NULL)))
        gives(sley_timeout(SLEY_MS(1), sley_pg_script(db, NULL, "select pg_sleep(600)")),
              -ETIMEDOUT);
    sley_pg_destroy(db);
}

static ssize_t give_back(const sley_pg_sim_statement *statement, sley_pg_sim_reply *reply,
                         void *unused)
{
    (void)unused;
    return statement->count ? sley_pg_sim_add_row(reply, NULL, statement->values, 1) : 0;
}

static void simulated_statements(void)
{
    sley_pg *db;
    sley_loop_close();
    if (!ok(sley_loop_open(&(sley_loop_options){.backend = "sim"})))
        return;
    sley_future *server = sley_spawn(sley_pg_sim_serve(give_back, NULL));
    if (ok(sley_pg_create(&db, "", NULL)))
        succeeds(sley_pg_lease(db, NULL, transact, NULL));
    sley_pg_destroy(db);
    is(sley_future_stop(server), -ECANCELED);
    sley_future_release(server);
    sley_loop_close();
}

SWEEP(SCENARIO(statements, .set_up = start_postgres, .also = {ENOBUFS, EINPROGRESS}, .sample = 24),
      SCENARIO(simulated_statements, .also = {ENOTSUP, ENOBUFS}))
