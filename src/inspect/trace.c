/* Writes Chrome's trace-event JSON. */
#include "inspect/trace.h"

#include "base/table.h"
#include "inspect/json.h"
#include "platform/host/fork.h"
#include "platform/host/mutex.h"
#include "platform/host/self.h"
#include "platform/host/symbols.h"
#include "platform/host/thread.h"
#include "platform/io/descriptor.h"
#include "platform/io/threads.h"
#include "platform/io/trace_file.h"

#include <sley/library.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUFFER_SIZE = 64 * 1024, EVENT_SIZE = 2 * SLEY__JSON_STRING_SIZE + 256, LAST_WORDS = 256 };

static const char ending[] = "\n]}\n";

static sley__host_mutex mutex;
static struct {
    enum { UNOPENED, OPEN, CLOSED } state;
    int fd, pid;
    int64_t room;
    char *buffer;
    size_t size;
    int error; /* To be logged once the mutex is free, as is `filled`. */
    bool filled;
    sley__table functions;
} trace;

/* Holds the id of the process in which the thread's track has been named, and the thread's id. */
static sley__thread_key track_key;
static int thread_id; /* Of the thread that holds the mutex. */

__attribute__((constructor(101))) static void make_thread_key(void)
{
    sley__thread_key_create(&track_key, NULL);
}

static void lock(void) { sley__host_lock(&mutex); }

static void unlock(void)
{
    int error = trace.error;
    bool filled = trace.filled;
    trace.error = 0;
    trace.filled = false;
    sley__host_unlock(&mutex);
    if (error)
        sley_log("the trace ends here, since it cannot be written: %s", strerror(-error));
    if (filled)
        sley_log("the trace has reached its limit and ends here: SLEY_TRACE_LIMIT raises that");
}

/* The descriptor is closed with sley's others. */
static void forget_file(void)
{
    trace.state = UNOPENED;
    unlock();
}

SLEY__AT_FORK(lock, unlock, forget_file)

static void flush(bool last)
{
    trace.error = sley__trace_file_write(trace.fd, trace.buffer, trace.size, ending, last);
    trace.size = 0;
    if (last || trace.error)
        trace.state = CLOSED; /* The file stays open and locked, so no other process takes it. */
}

/* Keeps the event that has been put at the end of the buffer, if the limit allows. */
static void keep(int size, sley_ns time)
{
    if (size <= trace.room) {
        trace.size += (size_t)size;
        trace.room -= size;
        if (trace.size > BUFFER_SIZE - EVENT_SIZE)
            flush(false);
        return;
    }
    trace.size += (size_t)sprintf(trace.buffer + trace.size,
                                  ",\n{\"ph\":\"i\",\"s\":\"g\",\"name\":\"trace is "
                                  "full\",\"pid\":%d,\"tid\":%d,\"ts\":%lld}",
                                  trace.pid, thread_id, (long long)time / 1000);
    trace.filled = true;
    flush(true);
}

static int put_name_event(const char *before, const char *what, const char *name)
{
    char quoted[SLEY__JSON_STRING_SIZE];
    return sprintf(
        trace.buffer + trace.size,
        "%s\n{\"ph\":\"M\",\"name\":\"%s\",\"pid\":%d,\"tid\":%d,\"args\":{\"name\":%s}}", before,
        what, trace.pid, thread_id, sley__json_string(name, quoted));
}

void sley__trace_open(const char *path, int64_t limit)
{
    int error = 0;
    lock();
    if (trace.state == UNOPENED) {
        if (!trace.buffer)
            trace.buffer = malloc(BUFFER_SIZE);
        trace.fd = trace.buffer ? sley__trace_file_open(path, sley__generation > 0) : -ENOMEM;
        error = trace.fd < 0 ? trace.fd : 0;
        trace.state = error ? CLOSED : OPEN;
        trace.pid = sley__process_id();
        trace.room = limit - LAST_WORDS;
        trace.size = 0;
        if (!error) {
            keep(put_name_event("{\"traceEvents\":[", "process_name", sley__process_name()), 0);
            flush(false);
        }
    }
    unlock();
    if (error)
        sley_log("SLEY_TRACE=%s is ignored: %s", path, strerror(-error));
}

typedef struct function {
    sley__entry entry;
    char quoted[];
} function;

static const char *quoted_function(uintptr_t address)
{
    function *f = (function *)sley__table_find(&trace.functions, address);
    if (f)
        return f->quoted;
    char symbol[SLEY__SYMBOL_SIZE], quoted[SLEY__JSON_STRING_SIZE];
    size_t size = strlen(sley__json_string(sley__function_name(address, symbol), quoted)) + 1;
    f = malloc(sizeof *f + size);
    if (!f)
        return "\"?\"";
    sley__table_add(&trace.functions, &f->entry, address);
    return memcpy(f->quoted, quoted, size);
}

static int put_event(const sley__trace_event *e)
{
    char quoted[SLEY__JSON_STRING_SIZE], *begin = trace.buffer + trace.size, *at = begin;
    const char *function_name = e->function ? quoted_function(e->function) : NULL;
    const char *name =
        e->name || !function_name ? sley__json_string(e->name, quoted) : function_name;
    at += sprintf(at, ",\n{\"ph\":\"%c\",\"cat\":\"%s\",\"name\":%s,\"pid\":%d,\"tid\":%d",
                  e->phase, e->category, name, trace.pid, thread_id);
    at += sprintf(at, ",\"ts\":%lld.%03d", (long long)e->time / 1000, (int)(e->time % 1000));
    if (e->phase == 'X')
        at += sprintf(at, ",\"dur\":%lld.%03d", (long long)e->duration / 1000,
                      (int)(e->duration % 1000));
    else
        at += sprintf(at, ",\"id\":\"%#llx\"%s", (unsigned long long)e->id,
                      e->phase == 'f' ? ",\"bp\":\"e\"" : "");
    if (e->name && function_name)
        at += sprintf(at, ",\"args\":{\"function\":%s}", function_name);
    *at++ = '}';
    return (int)(at - begin);
}

void sley__trace_add(const sley__trace_event *event)
{
    lock();
    uintptr_t track = (uintptr_t)sley__thread_key_get(track_key);
    thread_id = (int)(uint32_t)track;
    /* Simulated threads share the key, so there it holds the one that added the last event. */
    bool switched = sley__clock_is_virtual() && thread_id != sley__current_thread_id();
    if (trace.state == OPEN && (switched || (int)(track >> 32) != trace.pid)) {
        char name[SLEY__THREAD_NAME_SIZE];
        thread_id = sley__current_thread_id();
        track = (uintptr_t)trace.pid << 32 | (uint32_t)thread_id;
        (void)sley__thread_key_set(track_key, (void *)track); /* NOLINT(*-int-to-ptr) */
        keep(put_name_event(",", "thread_name", sley__tls.io->threads->name(thread_id, name)),
             event->time);
    }
    if (trace.state == OPEN)
        keep(put_event(event), event->time);
    unlock();
}

static void flush_if_open(bool last)
{
    lock();
    if (trace.state == OPEN && (last || trace.size > 0))
        flush(last);
    unlock();
}

void sley__trace_flush(void) { flush_if_open(false); }
void sley__trace_close(void) { flush_if_open(true); }
