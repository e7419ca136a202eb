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

static char description[16384];

__attribute__((format(printf, 1, 2))) static void append(const char *format, ...)
{
    size_t used = strlen(description);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(description + used, sizeof description - used, format, arguments);
    va_end(arguments);
}

static void append_value(const sley_redis_value *value)
{
    if (value->type == SLEY_REDIS_NIL) {
        append("nil");
    } else if (value->type == SLEY_REDIS_INTEGER) {
        append("%" PRId64, value->integer);
    } else if (value->type == SLEY_REDIS_STRING) {
        append("'%s'", value->text);
    } else if (value->type != SLEY_REDIS_ARRAY) {
        append("%c%s", value->type == SLEY_REDIS_STATUS ? '+' : '-', value->text);
    } else {
        append("[");
        for (size_t i = 0; i < value->count; i++) {
            append("%s", i ? " " : "");
            append_value(&value->elements[i]);
        }
        append("]");
    }
}

const char *error_name(ssize_t result)
{
#define NAMED(error)  \
    {                 \
        error, #error \
    }
    static const struct {
        int number;
        const char *name;
    } errors[] = {NAMED(EACCES),    NAMED(EAGAIN),       NAMED(EBADF),      NAMED(EBUSY),
                  NAMED(ECANCELED), NAMED(ECONNABORTED), NAMED(ECONNRESET), NAMED(EINPROGRESS),
                  NAMED(EINVAL),    NAMED(EMSGSIZE),     NAMED(ENOBUFS),    NAMED(ENOMEM),
                  NAMED(ENOTCONN),  NAMED(EPERM),        NAMED(EPROTO),     NAMED(EREMOTEIO),
                  NAMED(ERESTART),  NAMED(ETIME),        NAMED(ETIMEDOUT),  NAMED(EXDEV)};
    for (size_t i = 0; i < COUNT_OF(errors); i++)
        if (errors[i].number == -result)
            return errors[i].name;
    return sley_strerror(result);
}

const char *describe(ssize_t result)
{
    description[0] = '\0';
    if (result < 0) {
        check_equal(last_reply.value.type, SLEY_REDIS_NIL);
        append("%s %s", error_name(result), last_reply.why);
    } else {
        append_value(&last_reply.value);
    }
    sley_redis_reply_clear(&last_reply);
    return description;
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
