/* Starts this program again, and waits for it. */
#include "support/harness.h"
#include "support/harness/parts.h"

#include "platform/windows/host/handle.h"

#include <stdio.h>
#include <string.h>

/* abort() would exit with 3, which a child may also return. */
static void on_abort(int signo)
{
    (void)signo;
    TerminateProcess(GetCurrentProcess(), STATUS_STACK_BUFFER_OVERRUN);
}

void child_prepare_to_crash(void) { (void)signal(SIGABRT, on_abort); }

/* The children in it are killed when this process ends. */
static HANDLE job(void)
{
    static HANDLE made;
    if (!made) {
        JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {.BasicLimitInformation.LimitFlags =
                                                           JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE};
        made = CreateJobObjectW(NULL, NULL);
        check(SetInformationJobObject(made, JobObjectExtendedLimitInformation, &limits,
                                      sizeof limits));
    }
    return made;
}

void child_spawn(struct child *child, const char *flag, const char *distance, const char *arg)
{
    assert_null(strchr(arg, '"'));
    char program[1024], line[4096];
    assert_true(GetModuleFileNameA(NULL, program, sizeof program) > 0);
    (void)snprintf(line, sizeof line, "\"%s\" %s %s \"%s\"", program, flag, distance, arg);

    int output[2];
    assert_int_equal(pipe2(output, O_CLOEXEC), 0);
    HANDLE writer = sley__handle_of(output[1]);
    SetHandleInformation(writer, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
    STARTUPINFOA startup = {.cb = sizeof startup,
                            .dwFlags = STARTF_USESTDHANDLES,
                            .hStdInput = GetStdHandle(STD_INPUT_HANDLE),
                            .hStdOutput = writer,
                            .hStdError = writer};
    PROCESS_INFORMATION started;
    bool ok = CreateProcessA(program, line, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &started);
    close(output[1]);
    assert_true(ok);
    AssignProcessToJobObject(job(), started.hProcess);
    CloseHandle(started.hThread);
    *child = (struct child){.pid = started.dwProcessId,
                            .output_fd = output[0],
                            .process_fd = sley__fd_of(started.hProcess)};
}

/* The signal that such a crash raises on Linux, or 0 for an exit. */
static int signal_of(DWORD code)
{
    if (code == STATUS_ACCESS_VIOLATION || code == STATUS_STACK_OVERFLOW)
        return SIGSEGV;
    return code == STATUS_STACK_BUFFER_OVERRUN ? SIGABRT : 0;
}

void child_reap(struct child *child)
{
    HANDLE process = sley__handle_of(child->process_fd);
    DWORD code;
    assert_int_equal(WaitForSingleObject(process, INFINITE), WAIT_OBJECT_0);
    assert_true(GetExitCodeProcess(process, &code));
    CloseHandle(process);
    child->signal = signal_of(code);
    child->exit_code = child->signal ? -1 : (int)code;
}

int shared_memory_create(size_t size)
{
    SECURITY_ATTRIBUTES inherited = {.nLength = sizeof inherited, .bInheritHandle = TRUE};
    return sley__fd_of(
        CreateFileMappingW(INVALID_HANDLE_VALUE, &inherited, PAGE_READWRITE, 0, (DWORD)size, NULL));
}

void *shared_memory_map(int fd, size_t size)
{
    void *memory = MapViewOfFile(sley__handle_of(fd), FILE_MAP_WRITE, 0, 0, size);
    if (!memory)
        abort();
    return memory;
}

void shared_memory_unmap(void *memory, size_t size)
{
    (void)size;
    UnmapViewOfFile(memory);
}
