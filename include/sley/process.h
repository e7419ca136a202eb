/* Child processes. No shell is involved, and no SIGCHLD handler.
 *
 * A child starts with no signal blocked, every signal's default action, and no descriptor but its
 * standard three and those that it is given. sley reaps the children that it has started, and no
 * others. */
#ifndef SLEY_PROCESS_H
#define SLEY_PROCESS_H

#include <sley/stream.h>

SLEY_BEGIN_DECLS

/** Works from any thread, and belongs to no loop. */
typedef struct sley_process sley_process;

/** A child's status is its exit code, from 0 to 255, or this plus the signal that ended it. */
enum { SLEY_SIGNALLED = 256 };

/** What a child's standard stream is joined to. By default, to this process's own. */
typedef enum sley_stdio_kind {
    SLEY_STDIO_INHERIT,
    /** /dev/null. */
    SLEY_STDIO_NULL,
    /** A new pipe. Its other end is stored in `*stream`, for the caller to close. */
    SLEY_STDIO_PIPE,
    /** A duplicate of `fd`, which stays the caller's. One of sley's own blocks for the child. */
    SLEY_STDIO_FD,
    /** For `errors` only: wherever `output` goes. */
    SLEY_STDIO_MERGE,
} sley_stdio_kind;

/** Where one of a child's standard streams leads. */
typedef struct sley_stdio {
    sley_stdio_kind kind; /**< What it is joined to. */
    int fd;               /**< For SLEY_STDIO_FD. */
    sley_stream **stream; /**< For SLEY_STDIO_PIPE. */
} sley_stdio;

/** Whom a child runs as. */
typedef struct sley_child_user {
    uid_t user;  /**< Its real, effective and saved user. */
    gid_t group; /**< Its only group: it has no supplementary ones. */
    uint64_t reserved[4];
} sley_child_user;

/** How many descriptors a child can be given beside its standard three. */
enum { SLEY_PROCESS_MAX_FDS = 253 };

/** How a child process starts. */
typedef struct sley_process_options {
    /** The whole environment, as `NAME=value` strings and then NULL. NULL: this process's. */
    const char *const *env;
    /** Where the child starts, and so where a relative path to its program begins. */
    const char *folder;
    /** Its descriptors 0, 1 and 2. */
    sley_stdio input, output, errors;
    /** It leads a new process group, and signals go to the whole group. A terminal's Ctrl-C and
     * input do not reach it. */
    bool group;
    /** It also inherits the descriptors that are not close-on-exec. sley's own all are. */
    bool inherit_fds;
    /** Further descriptors: duplicates of these are its 3, 4 and so on, as with SLEY_STDIO_FD. */
    const int *fds;
    /** Of `fds`. */
    uint32_t fd_count;
    /** It leads a new session, which has no controlling terminal. This implies `group`. */
    bool session;
    /** NULL: this process's. Otherwise the child takes these before it enters `folder` and looks
     * for its program. That needs privilege, and without it the spawn gives -EPERM. */
    const sley_child_user *credentials;
    uint64_t reserved[1];
} sley_process_options;

/**
 * Starts `argv[0]` with the arguments `argv`, which end with NULL. A name with no slash is looked
 * up in this process's PATH. It returns once the program has replaced the child.
 *
 * Returns: 0. Otherwise a negative errno, with `*out` and the streams NULL and no child left. A log
 *          line says what is at fault: the program, its interpreter, the folder or an option.
 * Thread:  any.
 */
SLEY_API int sley_process_spawn(sley_process **out, const char *const argv[],
                                const sley_process_options *options);

/**
 * Waits for the child to end. Any number may wait, at any time, and `p` may be released meanwhile.
 *
 * Yields:  its status; -ECHILD, logged, if the program ignores SIGCHLD or has reaped it itself.
 * Cancel:  yields -ECANCELED, and the child goes on; or the status, if the child has ended.
 */
SLEY_API SLEY_USE sley_op *sley_process_wait(sley_process *p);

/**
 * Sends a signal to the child, or to its group. It never hits a later owner of the same number.
 *
 * Returns: 0; -ESRCH once a wait has yielded the status; or another negative errno.
 */
SLEY_API int sley_process_kill(sley_process *p, int signo);

/** Returns: the child's process ID. */
SLEY_API pid_t sley_process_pid(const sley_process *p);

/** Drops the handle. A child that is running goes on, and is reaped soon after it ends, with or
 * without a loop. NULL is ignored. */
SLEY_API void sley_process_release(sley_process *p);

/** The caller's buffer for a child's output. sley sets `size` and `dropped`, whatever the op
 * yields, and puts a zero after the bytes: so at most `capacity` - 1 of them fit. */
typedef struct sley_capture {
    char *data;       /**< The buffer. */
    size_t capacity;  /**< Its size. */
    size_t size;      /**< How many bytes it holds. */
    uint64_t dropped; /**< How many more did not fit. */
} sley_capture;

/** How a child is run to its end, fed and captured. */
typedef struct sley_run_options {
    /** Its standard streams apply where none of the fields below does, and cannot be pipes. */
    sley_process_options process;
    /** Fed to the child, which need not read it all, and then ended. */
    const void *input;
    /** Of `input`. */
    size_t input_size;
    /** Optional: these take the child's standard output and error. */
    sley_capture *output, *errors;
    /** Output that does not fit is counted and dropped, and the child goes on. */
    bool truncate;
    /** The time from SIGTERM to SIGKILL; 5 s by default. */
    sley_ns grace;
    uint64_t reserved[4];
} sley_run_options;

/**
 * Runs a command until it has ended and closed the outputs that are captured. The strings and the
 * options are copied.
 *
 * Yields:  its status; -EMSGSIZE if its output did not fit, after stopping it as a cancel does; or
 *          an error of sley_process_spawn() or sley_process_wait().
 * Cancel:  sends SIGTERM, and SIGKILL after the grace; goes on capturing meanwhile; and yields
 *          -ECANCELED once the child has ended. What is left of its group is killed then.
 *          A command that had already ended, and closed its outputs, yields its status.
 * Borrows: the input, the captures and any given descriptors until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_process_run(const char *const argv[],
                                            const sley_run_options *options);

SLEY_END_DECLS

#endif
