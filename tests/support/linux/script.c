/* Runs a script as a child process. */
#include "support/script.h"

#include <limits.h>
#include <stdio.h>
#include <sys/prctl.h>

void script_make_folder(char *path, size_t size)
{
    const char *parent = getenv("TMPDIR");
    assert_in_range(snprintf(path, size, "%s/sley-XXXXXX", parent ? parent : "/tmp"), 0, size - 1);
    assert_non_null(mkdtemp(path));
}

/* fork, since posix_spawn cannot ask for a death signal. */
int script_start(const char *folder, const char *path, const char *first, const char *second)
{
    char log[PATH_MAX];
    (void)snprintf(log, sizeof log, "%s/log", folder);
    int output = open(log, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    assert_true(output >= 0);
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent && chdir(folder) == 0 &&
            dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0)
            execl(path, path, first, second, (char *)NULL);
        _exit(127);
    }
    close(output);
    assert_true(pid > 0);
    return pid;
}

void script_signal(int script, enum script_signal which)
{
    static const int numbers[] = {SIGKILL, SIGQUIT, SIGSTOP, SIGCONT};
    assert_int_equal(kill(script, numbers[which]), 0);
}

bool script_has_ended(int script) { return waitpid(script, NULL, WNOHANG) == script; }

int script_wait(int script)
{
    int status = 0;
    assert_int_equal(uninterrupted(waitpid(script, &status, 0)), script);
    return status;
}
