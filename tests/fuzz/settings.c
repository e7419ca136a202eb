/* A setting in the environment is used within its range, or ignored with a line that says why. */
#include "fuzz.h"

#include "inspect/settings.h"
#include "platform/io/backend.h"
#include "platform/sim/sim.h"

#include <signal.h>

static const char *const names[] = {"SLEY_DUMP_SIGNAL", "SLEY_DEBUG", "SLEY_DEBUG_TURN",
                                    "SLEY_TRACE_LIMIT", "SLEY_SEED"};

/* Returns whether it was refused. */
static bool check_value(const char *name, const char *value, const char *suffix)
{
    char *entry; /* setenv() would keep every value for good. */
    require(asprintf(&entry, "%s=%s%s", name, value, suffix) > 0 && putenv(entry) == 0);
    sley__settings s = sley__settings_read();
    int64_t seed = sley__seed_from_environment();
    require(unsetenv(name) == 0);
    free(entry);
    free(s.trace_path);

    require(s.dump_signal >= 0 && s.dump_signal <= SIGRTMAX && s.dump_signal != SIGKILL);
    require(s.long_turn > 0 && s.trace_limit >= 4096);
    size_t refusals = lines_logged();
    require(refusals <= 1 && (seed >= 0 || refusals == 1));
    if (refusals) {
        require(strncmp(last_line(), name, strlen(name)) == 0);
        require(strstr(last_line(), " is ignored: ") || strstr(last_line(), " is no seed: "));
        require(!s.dump_signal && !s.debug && seed <= 0);
        require(s.long_turn == SLEY_MS(100) && s.trace_limit == 64 << 20);
    }
    return refusals;
}

void fuzz_settings(input in)
{
    const char *name = names[take_byte(&in) % (sizeof names / sizeof *names)];
    char *value = text_of(in);
    check_value(name, value, "");
    require(check_value(name, value, "!")); /* All of a value counts, however long it is. */
    require(!sley__backend_name_is(value, "sim") || strcasestr(value, "sim"));
    free(value);
}
