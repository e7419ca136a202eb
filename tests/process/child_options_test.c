/* A child's further descriptors, its session, and its user and group. */
#include "support/scratch.h"

#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHELL(script) ((const char *[]){"sh", "-c", script, NULL})

static const sley_child_user nobody = {.user = 65534, .group = 65533};
static char text[512];

static ssize_t run(const char *const argv[], sley_process_options options)
{
    sley_capture output = {.data = text, .capacity = sizeof text};
    return sley_await(
        sley_process_run(argv, &(sley_run_options){.process = options, .output = &output}));
}

/* Some containers make root of a user and map no other. */
static void needs_privilege(void)
{
    needs_the_real_world("a child process");
    put_text("owned", "");
    if (geteuid() != 0 || chown("owned", nobody.user, nobody.group) < 0)
        skip_because("only root can change a child's user");
}

/* The files are given in reverse, so the numbers that they have here are all wanted for others. */
static void check_further_descriptors(const sley_child_user *as)
{
    enum { COUNT = 40 };
    int fds[COUNT];
    for (int i = 0; i < COUNT; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "%d\n", i);
        put_text(name, name);
        fds[COUNT - 1 - i] = open(name, O_RDONLY | (i % 2 ? O_CLOEXEC : 0));
    }
    sley_process_options options = {.fds = fds, .fd_count = COUNT, .credentials = as};
    check_equal(run(SHELL("cat <&3; cat <&4; cat <&9; test -e /proc/self/fd/42"), options), 0);
    check(strcmp(text, "39\n38\n33\n") == 0);
    options.fd_count = 1;
    check_equal(run(SHELL("for n in $(seq 4 60); do test -e /proc/self/fd/$n && echo $n; done; :"),
                    options),
                0);
    check(strcmp(text, "") == 0);
    for (int i = 0; i < COUNT; i++)
        close(fds[i]);
}

static void further_descriptors_arrive_in_order_and_alone(void **state)
{
    (void)state;
    needs_the_real_world("a child process");
    check_further_descriptors(NULL);
}

static void check_session(const sley_child_user *as)
{
    sley_process *p;
    sley_process_options options = {.session = true, .credentials = as};
    if (!check_equal(sley_process_spawn(&p, (const char *[]){"sleep", "600", NULL}, &options), 0))
        return;
    check_equal(getsid(sley_process_pid(p)), sley_process_pid(p));
    check_equal(sley_process_kill(p, SIGTERM), 0);
    check_equal(sley_await(sley_process_wait(p)), SLEY_SIGNALLED + SIGTERM);
    sley_process_release(p);
}

static void child_leads_a_new_session(void **state)
{
    (void)state;
    needs_the_real_world("a child process");
    skip_if_emulated("turns vfork into fork, so the spawn returns early");
    check_session(NULL);
}

static void bad_options_are_refused(void **state)
{
    (void)state;
    needs_the_real_world("a child process");
    const sley_child_user unchanged = {.user = (uid_t)-1}, newer = {.reserved = {1}};
    const int closed[SLEY_PROCESS_MAX_FDS + 1] = {-1};
    assert_int_equal(run(SHELL(":"), (sley_process_options){.fd_count = 1}), -EINVAL);
    assert_logged_once("fds is NULL");
    sley_process_options options = {.fds = closed, .fd_count = COUNT_OF(closed)};
    assert_int_equal(run(SHELL(":"), options), -EINVAL);
    assert_logged_once("SLEY_PROCESS_MAX_FDS");
    options.fd_count = 1;
    assert_int_equal(run(SHELL(":"), options), -EBADF);
    assert_logged_once("is not open");
    assert_int_equal(run(SHELL(":"), (sley_process_options){.credentials = &unchanged}), -EINVAL);
    assert_logged_once("no user or group");
    assert_int_equal(run(SHELL(":"), (sley_process_options){.credentials = &newer}), -EINVAL);
    assert_logged_once("reserved");
}

static int run_as_nobody_from_many_groups(const char *unused)
{
    (void)unused;
    check_equal(setgroups(2, (gid_t[]){0, 7}), 0);
    (void)signal(SIGHUP, SIG_IGN);
    const char *argv[] = {"grep", "-E", "^(Uid|Gid|Groups|SigBlk|SigIgn|CapEff)",
                          "/proc/self/status", NULL};
    check_equal(run(argv, (sley_process_options){.credentials = &nobody}), 0);
    check(strstr(text, "Uid:\t65534\t65534\t65534\t65534\n"));
    check(strstr(text, "Gid:\t65533\t65533\t65533\t65533\n"));
    check(strstr(text, "Groups:\t \n") || strstr(text, "Groups:\t\n"));
    check(strstr(text, "SigBlk:\t0000000000000000") && strstr(text, "CapEff:\t0000000000000000"));
    check(emulator() || strstr(text, "SigIgn:\t0000000000000000"));
    check(geteuid() == 0 && getgroups(0, NULL) == 2);
    return 0;
}

static void child_has_the_user_the_group_and_no_other(void **state)
{
    (void)state;
    needs_privilege();
    assert_child_succeeds(run_as_nobody_from_many_groups, "");
    check_further_descriptors(&nobody);
    check_session(&nobody);
}

static void failures_as_another_user_are_reported_and_leave_no_child(void **state)
{
    (void)state;
    needs_privilege();
    sley_process_options options = {.credentials = &nobody};
    assert_int_equal(run((const char *[]){"no-such-program", NULL}, options), -ENOENT);
    assert_logged_once("no such program in PATH");
    assert_int_equal(mkdir("private", 0700), 0);
    options.folder = "private";
    assert_int_equal(run(SHELL(":"), options), -EACCES);
    assert_logged_once("cannot run");
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

static int run_as_root_without_privilege(const char *unused)
{
    (void)unused;
    bool was_root = geteuid() == 0;
    check(!was_root || seteuid(nobody.user) == 0);
    sley_process *p;
    sley_process_options options = {.credentials = &(sley_child_user){0}};
    check_equal(sley_process_spawn(&p, SHELL(":"), &options), -EPERM);
    check(!was_root || seteuid(0) == 0);
    return 0;
}

static void child_does_not_start_if_its_credentials_are_refused(void **state)
{
    (void)state;
    needs_the_real_world("a child process");
    if (geteuid() == 0)
        needs_privilege();
    struct child child;
    run_in_child(&child, run_as_root_without_privilege, "");
    assert_int_equal(child.exit_code, 0);
    assert_non_null(strstr(child.output, "as user 0 and group 0"));
}

RUN_TESTS(scratch_test(further_descriptors_arrive_in_order_and_alone),
          scratch_test(child_leads_a_new_session), scratch_test(bad_options_are_refused),
          scratch_test(child_has_the_user_the_group_and_no_other),
          scratch_test(failures_as_another_user_are_reported_and_leave_no_child),
          scratch_test(child_does_not_start_if_its_credentials_are_refused))
