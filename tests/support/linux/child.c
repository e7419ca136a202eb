/* Starts this program again, and waits for it. */
#include "support/harness.h"
#include "support/harness/parts.h"
#include "support/tool.h"

#include <spawn.h>

void child_prepare_to_crash(void)
{
    check_equal(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}), 0);
}

void child_spawn(struct child *child, const char *flag, const char *distance, const char *arg)
{
    char *program = (char *)own_program();
    char *words[] = {(char *)emulator(), program,     (char *)flag,
                     (char *)distance,   (char *)arg, NULL};
    char **argv = emulator() ? words : words + 1;

    int output[2];
    assert_int_equal(pipe2(output, O_CLOEXEC), 0);
    *child = (struct child){.output_fd = output[0]};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output[1], STDERR_FILENO);
    int error = posix_spawnp(&child->pid, argv[0], &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(output[1]);
    if (error != 0)
        close(output[0]);
    assert_int_equal(error, 0);
}

void child_reap(struct child *child)
{
    int status = 0;
    assert_int_equal(uninterrupted(waitpid(child->pid, &status, 0)), child->pid);
    child->exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    child->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

int shared_memory_create(size_t size)
{
    int fd = memfd_create("shared", 0);
    check_equal(ftruncate(fd, (off_t)size), 0);
    return fd;
}

void *shared_memory_map(int fd, size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        abort();
    return memory;
}

void shared_memory_unmap(void *memory, size_t size) { munmap(memory, size); }
