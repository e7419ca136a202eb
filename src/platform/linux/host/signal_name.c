/* Reads a signal's name or number, as a person types it. */
#include "platform/host/signal_name.h"

#include "base/ascii.h"

#include <signal.h>
#include <stdlib.h>

static long number_of(const char *text)
{
    static const struct {
        const char *name;
        int number;
    } names[] = {{"HUP", SIGHUP},     {"INT", SIGINT},   {"QUIT", SIGQUIT}, {"TRAP", SIGTRAP},
                 {"ABRT", SIGABRT},   {"USR1", SIGUSR1}, {"USR2", SIGUSR2}, {"PIPE", SIGPIPE},
                 {"ALRM", SIGALRM},   {"TERM", SIGTERM}, {"CHLD", SIGCHLD}, {"CONT", SIGCONT},
                 {"TSTP", SIGTSTP},   {"TTIN", SIGTTIN}, {"TTOU", SIGTTOU}, {"URG", SIGURG},
                 {"XCPU", SIGXCPU},   {"XFSZ", SIGXFSZ}, {"PROF", SIGPROF}, {"VTALRM", SIGVTALRM},
                 {"WINCH", SIGWINCH}, {"IO", SIGIO},     {"PWR", SIGPWR},   {"SYS", SIGSYS},
                 {"KILL", SIGKILL},   {"STOP", SIGSTOP}, {"SEGV", SIGSEGV}, {"BUS", SIGBUS},
                 {"FPE", SIGFPE},     {"ILL", SIGILL}};
    text += *text == '-'; /* As kill takes it. */
    text += sley__starts_nocase(text, "SIG") ? 3 : 0;
    long base = 0;
    if (sley__starts_nocase(text, "RTMIN") || sley__starts_nocase(text, "RTMAX")) {
        base = sley__starts_nocase(text, "RTMIN") ? SIGRTMIN : SIGRTMAX;
        text += 5;
    }
    char *end;
    long number = strtol(text, &end, 10);
    for (size_t i = 0; !base && i < sizeof names / sizeof *names; i++)
        if (sley__equal_nocase(names[i].name, text))
            return names[i].number;
    return !*end && number > -SIGRTMAX && number <= SIGRTMAX ? base + number : 0;
}

int sley__signal_parse(const char *text, const char **advice)
{
    long signo = number_of(text);
    if (signo < 1 || signo > SIGRTMAX)
        *advice = "there is no such signal; use one such as USR1, SIGQUIT or 10";
    else if (signo == SIGKILL || signo == SIGSTOP)
        *advice = "that signal cannot be caught; use one such as USR1";
    else if (signo == SIGSEGV || signo == SIGBUS || signo == SIGFPE || signo == SIGILL)
        *advice = "that signal reports a fault; use one such as USR1";
    else
        return (int)signo;
    return 0;
}
