/* A real redis-server with a client of it, and short ways to run commands. */
#include "fixture.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

sley_redis_reply last_reply;

int redis_set_up(void **state)
{
    struct fixture *f = *state = calloc(1, sizeof *f);
    daemon_open(&f->server, "redis");
    daemon_start(&f->server);
    f->address = f->server.ports[0].address;
    assert_int_equal(sley_redis_create(&f->client, f->address, NULL), 0);
    assert_int_equal(sley_redis_create(&f->other, f->address, NULL), 0);
    return 0;
}

int redis_tear_down(void **state)
{
    struct fixture *f = *state;
    sley_redis_destroy(f->client);
    sley_redis_destroy(f->other);
    sley_loop_close();
    daemon_close(&f->server);
    free(f);
    return 0;
}

void reopen(struct fixture *f, const char *address, sley_redis_options options)
{
    sley_redis_destroy(f->client);
    assert_int_equal(sley_redis_create(&f->client, address, &options), 0);
}

static void print_value(FILE *out, const sley_redis_value *value)
{
    if (value->type == SLEY_REDIS_NIL) {
        fputs("nil", out);
    } else if (value->type == SLEY_REDIS_INTEGER) {
        fprintf(out, "%" PRId64, value->integer);
    } else if (value->type == SLEY_REDIS_STRING) {
        fprintf(out, "'%s'", value->text);
    } else if (value->type != SLEY_REDIS_ARRAY) {
        fprintf(out, "%c%s", value->type == SLEY_REDIS_STATUS ? '+' : '-', value->text);
    } else {
        fputc('[', out);
        for (size_t i = 0; i < value->count; i++) {
            fputs(i ? " " : "", out);
            print_value(out, &value->elements[i]);
        }
        fputc(']', out);
    }
}

const char *describe(ssize_t result)
{
    static char text[16384];
    FILE *out = fmemopen(text, sizeof text, "w");
    if (result < 0) {
        check_equal(last_reply.value.type, SLEY_REDIS_NIL);
        fprintf(out, "%s %s", strerrorname_np((int)-result), last_reply.why);
    } else {
        print_value(out, &last_reply.value);
    }
    fclose(out);
    sley_redis_reply_clear(&last_reply);
    return text;
}

void assert_contains_at(const char *text, const char *part, int line)
{
    if (!strstr(text, part))
        fail_msg("line %d: \"%s\" lacks \"%s\"", line, text, part);
}

ssize_t run_side_by_side(size_t n, sley_task_fn *fn, void *arg)
{
    sley_op **tasks = calloc(n, sizeof *tasks);
    for (size_t i = 0; i < n; i++)
        tasks[i] = sley_task(fn, arg);
    sley_op *all = sley_all_of_n(tasks, n);
    free(tasks);
    return sley_await(all);
}

long server_info(struct fixture *f, const char *name)
{
    const char *found = strstr(ask(f->other, "INFO"), name);
    assert_non_null(found);
    return found ? strtol(found + strlen(name) + 1, NULL, 10) : -1;
}
