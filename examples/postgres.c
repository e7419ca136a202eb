/* Runs SQL and prints its rows: postgres CONNINFO SQL [SECONDS]
 *
 * Ctrl-C and the time limit both stop the statement on the server. */
#include <sley/pg.h>
#include <sley/sley.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static void print_rows(const sley_pg_result *result)
{
    for (size_t row = 0; row < result->rows; row++) {
        for (size_t column = 0; column < result->columns; column++) {
            const char *value = sley_pg_text(result, row, column);
            printf("%s%c", value ? value : "", column + 1 < result->columns ? '\t' : '\n');
        }
    }
}

int main(int argc, char **argv)
{
    char *end = "";
    double seconds = argc == 4 ? strtod(argv[3], &end) : 1e9;
    if (argc < 3 || argc > 4 || *end || !(seconds > 0 && seconds <= 1e9)) {
        fprintf(stderr, "usage: postgres CONNINFO SQL [SECONDS]\n"
                        "for example: postgres dbname=shop 'select pg_sleep(10)' 0.5\n");
        return 2;
    }
    sley_pg *db;
    if (sley_pg_create(&db, argv[1], NULL) < 0)
        return 1;

    /* A statement that ends before the cancel reaches it is a success, whichever op wins. */
    ssize_t status;
    sley_pg_result result;
    sley_op *script = sley_timeout(SLEY_MS(1000 * seconds), sley_pg_script(db, &result, argv[2]));
    sley_await(sley_any_of(sley_signal(SIGINT), sley_into(&status, script)));

    if (status == 0)
        print_rows(&result);
    else if (status == -ETIMEDOUT || !result.why[0])
        fprintf(stderr, "postgres: %s\n", sley_strerror(status));
    else
        fprintf(stderr, "postgres: %s\n", result.why);
    sley_pg_result_clear(&result);
    sley_pg_destroy(db);
    return status < 0;
}
