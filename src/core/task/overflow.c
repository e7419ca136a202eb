/* Names the task whose stack has overflowed. */
#include "core/task/overflow.h"

#include "core/loop/loop.h"
#include "core/op/named.h"
#include "platform/host/stderr.h"

/* Neither stdio nor the log hook is safe in a signal handler. */
typedef struct line {
    char text[320];
    size_t size;
} line;

static void add_text(line *out, const char *text)
{
    for (size_t i = 0; text[i] && out->size < sizeof out->text - 1; i++)
        out->text[out->size++] = (char)((unsigned char)text[i] < ' ' ? '?' : text[i]);
}

static void add_number(line *out, uintptr_t number, unsigned base)
{
    char digits[24] = "", *first = digits + sizeof digits - 1;
    do
        *--first = "0123456789abcdef"[number % base];
    while ((number /= base));
    add_text(out, first);
}

static void report(const sley__task *task)
{
    const char *given = sley__task_name(task);
    char name[SLEY__KEPT_NAME_SIZE];
    sley__name_copy(name, sizeof name, given ? given : "unnamed");
    line out = {0};
    add_text(&out, "sley: stack overflow in task \"");
    add_text(&out, name);
    add_text(&out, "\" (function 0x");
    add_number(&out, (uintptr_t)task->fn, 16);
    add_text(&out, "): it needs more than ");
    add_number(&out, ((uintptr_t)1 << task->fiber->size_class) / 1024, 10);
    add_text(&out, " KiB; see sley_stack_size");
    out.text[out.size++] = '\n';
    sley__stderr_write(out.text, out.size);
}

void sley__overflow_report(const char *address)
{
    const sley_loop *loop = sley__tls.loop;
    if (!loop)
        return;
    const sley__task *task = loop->task;
    for (const sley__call *call = loop->call; call && !task; call = call->outer)
        task = call->caller;
    if (task && sley__stack_guards(&task->fiber->stack, address))
        report(task);
}
