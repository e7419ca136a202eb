/* Starts a child process, and explains why one did not start. */
#include "platform/windows/io/spawn.h"

#include "platform/windows/io/command_line.h"
#include "platform/windows/io/path.h"
#include "platform/windows/io/program.h"

#include <sley/library.h>

#include <stdlib.h>

typedef struct plan {
    const sley_process_options *options;
    wchar_t *folder, *program, *line, *environment;
    const char *cause; /* Of a failure, where its errno does not say enough. */
} plan;

static int fail(plan *p, int error, const char *cause)
{
    p->cause = cause;
    return error;
}

/* ---- The texts ---- */

static int find_folder(plan *p)
{
    int status = p->options->folder ? sley__path_widen(&p->folder, p->options->folder) : 0;
    if (!p->folder)
        return status;
    DWORD attributes = GetFileAttributesW(p->folder);
    if (attributes == INVALID_FILE_ATTRIBUTES)
        return sley__path_error(p->folder);
    return attributes & FILE_ATTRIBUTE_DIRECTORY ? 0 : -ENOTDIR;
}

static int find_program(plan *p, const char *name)
{
    int status = sley__program_find(&p->program, name, p->folder);
    if (status == -ENOENT && strchr(name, ' '))
        return fail(p, status,
                    "there is no such program: give each argument as a string of its own");
    if (status == -ENOENT)
        return fail(p, status,
                    strpbrk(name, "/\\") ? "there is no such program"
                                         : "there is no such program in PATH");
    if (status == 0 && sley__is_batch_file(p->program))
        return fail(p, -ENOEXEC,
                    "it is a batch file, whose arguments cmd.exe would read as commands: run "
                    "cmd.exe yourself, if you trust them");
    return status;
}

static int prepare(plan *p, const char *const argv[])
{
    if (p->options->credentials)
        return fail(p, -ENOTSUP, "running as another user is not supported on Windows");
    if (p->options->fd_count != 0)
        return fail(p, -ENOTSUP, "further descriptors are not supported on Windows");
    int status = find_program(p, argv[0]);
    if (status == 0)
        status = sley__command_line(&p->line, argv);
    if (status == 0 && p->options->env)
        status = sley__environment_block(&p->environment, p->options->env);
    return status;
}

/* ---- The standard streams ---- */

/* Stores a handle that can be inherited; or NULL, for a stream that this process lacks too. */
static int open_stream(HANDLE *out, plan *p, int number)
{
    const sley_stdio streams[] = {p->options->input, p->options->output, p->options->errors};
    if (streams[number].kind == SLEY_STDIO_MERGE)
        number = 1;
    sley_stdio wanted = streams[number];
    if (wanted.kind == SLEY_STDIO_NULL) {
        SECURITY_ATTRIBUTES inherited = {sizeof inherited, .bInheritHandle = TRUE};
        HANDLE null = CreateFileW(L"NUL", GENERIC_READ | GENERIC_WRITE, SLEY__SHARE_ALL, &inherited,
                                  OPEN_EXISTING, 0, NULL);
        *out = null == INVALID_HANDLE_VALUE ? NULL : null;
        return *out ? 0 : sley__last_error();
    }
    int fd = wanted.kind == SLEY_STDIO_FD ? wanted.fd : number;
    if (!sley__host_descriptors.is_open(fd))
        return wanted.kind == SLEY_STDIO_FD
                   ? fail(p, -EBADF, "a descriptor that it was given is not open")
                   : 0;
    HANDLE self = GetCurrentProcess();
    return DuplicateHandle(self, sley__handle_of(fd), self, out, 0, TRUE, DUPLICATE_SAME_ACCESS)
               ? 0
               : sley__last_error();
}

/* ---- The process ---- */

static int create(PROCESS_INFORMATION *out, plan *p, STARTUPINFOEXW *startup, bool inherits)
{
    const sley_process_options *options = p->options;
    DWORD flags = CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT;
    /* The child has to be in its job before it can start children of its own. */
    if (options->group || options->session)
        flags |= CREATE_NEW_PROCESS_GROUP | CREATE_SUSPENDED;
    if (options->session)
        flags |= DETACHED_PROCESS;
    if (CreateProcessW(p->program, p->line, NULL, NULL, inherits, flags, p->environment, p->folder,
                       &startup->StartupInfo, out))
        return 0;
    int error = sley__last_error();
    return fail(p, error, error == -ENOEXEC ? "it is no program for this machine" : NULL);
}

/* The child gets the listed handles, and none that another thread has made for another child. */
static int create_with_streams(PROCESS_INFORMATION *out, plan *p, const HANDLE streams[])
{
    STARTUPINFOEXW startup = {.StartupInfo = {.cb = sizeof startup,
                                              .dwFlags = STARTF_USESTDHANDLES,
                                              .hStdInput = streams[0],
                                              .hStdOutput = streams[1],
                                              .hStdError = streams[2]}};
    HANDLE listed[SLEY__STANDARD_STREAMS];
    size_t count = 0;
    for (int i = 0; i < SLEY__STANDARD_STREAMS; i++)
        if (streams[i])
            listed[count++] = streams[i];
    if (p->options->inherit_fds || count == 0)
        return create(out, p, &startup, p->options->inherit_fds);
    SIZE_T size = 0;
    (void)InitializeProcThreadAttributeList(NULL, 1, 0, &size);
    LPPROC_THREAD_ATTRIBUTE_LIST list = startup.lpAttributeList = malloc(size);
    if (!list || !InitializeProcThreadAttributeList(list, 1, 0, &size)) {
        free(list);
        return -ENOMEM;
    }
    int status = UpdateProcThreadAttribute(list, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                                           (void *)listed, count * sizeof(HANDLE), NULL, NULL)
                     ? create(out, p, &startup, true)
                     : sley__last_error();
    DeleteProcThreadAttributeList(list);
    free(list);
    return status;
}

/* A child with `inherit_fds` would also get the streams of any other that is being started. */
static int create_process(PROCESS_INFORMATION *out, plan *p)
{
    static SRWLOCK lock;
    bool alone = p->options->inherit_fds;
    HANDLE streams[SLEY__STANDARD_STREAMS] = {0};
    (alone ? AcquireSRWLockExclusive : AcquireSRWLockShared)(&lock);
    int status = 0;
    for (int i = 0; i < SLEY__STANDARD_STREAMS && status == 0; i++)
        status = open_stream(&streams[i], p, i);
    if (status == 0)
        status = create_with_streams(out, p, streams);
    for (int i = 0; i < SLEY__STANDARD_STREAMS; i++)
        if (streams[i])
            CloseHandle(streams[i]);
    (alone ? ReleaseSRWLockExclusive : ReleaseSRWLockShared)(&lock);
    return status;
}

/* Gives the job's descriptor, and lets the child run. A failure ends the child. */
static int put_in_job(const PROCESS_INFORMATION *child)
{
    int job = sley__own_handle(CreateJobObjectW(NULL, NULL));
    if (job >= 0 && AssignProcessToJobObject(sley__handle_of(job), child->hProcess) &&
        ResumeThread(child->hThread) != (DWORD)-1)
        return job;
    int error = job < 0 ? job : sley__last_error();
    if (job >= 0)
        sley__close_handle(job);
    (void)TerminateProcess(child->hProcess, 1);
    return error;
}

static int start(sley__child *out, plan *p)
{
    PROCESS_INFORMATION child = {0};
    int status = create_process(&child, p);
    if (status < 0)
        return status;
    bool group = p->options->group || p->options->session;
    int job = group ? put_in_job(&child) : 0;
    CloseHandle(child.hThread);
    if (job < 0) {
        CloseHandle(child.hProcess);
        return job;
    }
    *out = (sley__child){.pid = (pid_t)child.dwProcessId,
                         .handle = sley__own_handle(child.hProcess),
                         .group = group,
                         .job = job};
    return 0;
}

int sley__spawn(sley__child *out, const char *const argv[], const sley_process_options *options)
{
    plan p = {.options = options};
    int status = find_folder(&p);
    if (status < 0)
        sley_log("cannot run \"%s\" in the folder \"%s\": %s", argv[0], options->folder,
                 sley_strerror(status));
    else if ((status = prepare(&p, argv)) < 0 || (status = start(out, &p)) < 0)
        sley_log("cannot run \"%s\": %s", argv[0], p.cause ? p.cause : sley_strerror(status));
    free(p.folder);
    free(p.program);
    free(p.line);
    free(p.environment);
    return status;
}
