/* Under SLEY_DEBUG, points out calls that are legal but probably not what was meant. */
#include "core/op/mistake.h"

#include "core/op/op_info.h"
#include "core/op/parent.h"
#include "inspect/debug.h"
#include "platform/host/symbols.h"

#include <sley/library.h>

enum { MOST_PLACES = 256 };

/* A minute, if the number is taken for milliseconds. */
#define LONGEST_BARE_DURATION 60000

/* Whether this is the first time that `advice` is given for the place. */
static bool is_news(const char *advice, const sley__origin *origin)
{
    static atomic_uintptr_t places[MOST_PLACES];
    uintptr_t place = (uintptr_t)advice;
    for (size_t i = 0; i < SLEY__ORIGIN_FRAMES; i++)
        place = place * 31 + origin->frames[i];
    for (size_t i = 0; i < MOST_PLACES; i++) {
        uintptr_t known = 0;
        if (atomic_compare_exchange_strong(&places[i], &known, place))
            return true;
        if (known == place)
            break;
    }
    return false;
}

static void report(const char *advice, const sley__origin *origin)
{
    if (!is_news(advice, origin))
        return;
    sley__text text = {0};
    sley__text_add(&text, "%s\n", advice);
    sley__text_add_origin(&text, origin);
    sley__text_log(&text);
}

void sley_log_mistake(const char *advice)
{
    if (!sley__op_watch || !advice)
        return;
    sley__origin origin = {0};
    sley__backtrace(NULL, __builtin_dwarf_cfa(), origin.frames, SLEY__ORIGIN_FRAMES);
    report(advice, &origin);
}

void sley__report_mistake_in(sley_op *op, const char *advice)
{
    report(advice, sley__op_tracker_origin(op));
}

bool sley__op_result_is_kept(const sley_op *op)
{
    for (; op; op = sley__op_is_wrapper(op) ? ((const sley__wrapper *)op)->child : NULL)
        if (op->cls->keeps_result)
            return true;
    return false;
}

void sley__report_if_bare(sley_ns duration)
{
    if (duration > 0 && duration <= LONGEST_BARE_DURATION)
        sley_log_mistake("a duration is 60 microseconds or less: durations count nanoseconds, so "
                         "write SLEY_MS(n) or SLEY_S(n), and not a bare number");
}
