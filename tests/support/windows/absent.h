/* Declares what Linux has and Windows lacks, so that a test file compiles whole. A call fails the
 * test, so each case that makes one has its line in windows/left_out.txt. */
#ifndef SLEY_TESTS_WINDOWS_ABSENT_H
#define SLEY_TESTS_WINDOWS_ABSENT_H

#include "posix.h"

#define ABSENT(name) name() __asm__("absent_call")

/* ---- Processes and signals ---- */

int ABSENT(fork), ABSENT(waitpid), ABSENT(kill), ABSENT(getuid), ABSENT(setuid), ABSENT(getrlimit),
    ABSENT(setrlimit), ABSENT(getrusage), ABSENT(setitimer), ABSENT(sigaction), ABSENT(sigemptyset),
    ABSENT(sigfillset), ABSENT(sigaddset), ABSENT(sigismember), ABSENT(sigpending), ABSENT(uname),
    ABSENT(strverscmp), ABSENT(syscall), ABSENT(WIFSIGNALED), ABSENT(WTERMSIG);
enum {
    SIGHUP = 40,
    SIGUSR1,
    SIGPIPE,
    SIGALRM,
    SIGCHLD,
    SIGSTOP,
    SIGTSTP,
    SIGIO,
    SIGRTMAX,
    RLIMIT_AS,
    RLIMIT_NOFILE,
    RLIMIT_NPROC,
    RLIMIT_FSIZE,
    RUSAGE_THREAD,
    ITIMER_REAL,
    SYS_close,
    SYS_gettid,
    SYS_io_uring_setup,
    SYS_pidfd_open,
    SYS_pwritev2,
    SYS_sendfile,
    SYS_splice
};
typedef uint64_t rlim_t, sigset_t;
struct rlimit {
    rlim_t rlim_cur, rlim_max;
};
struct rusage {
    long ru_nvcsw;
};
struct itimerval {
    struct timeval it_interval, it_value;
};
struct sigaction {
    void (*sa_handler)(int signo);
};
struct mallinfo2 {
    size_t uordblks;
} ABSENT(mallinfo2);
struct utsname {
    char release[1];
};

/* ---- Files ---- */

int ABSENT(openat), ABSENT(symlink), ABSENT(mkfifo), ABSENT(readlink), ABSENT(utimensat),
    ABSENT(glob), ABSENT(globfree);
enum { AT_FDCWD = 200, F_DUPFD, F_GETPIPE_SZ, F_SETLEASE, F_RDLCK, F_WRLCK };
char *ABSENT(mkdtemp), *ABSENT(ptsname);
int ABSENT(inotify_init1), ABSENT(inotify_add_watch);
enum { IN_NONBLOCK = 1, IN_CLOEXEC = 2, IN_OPEN };
typedef struct {
    size_t gl_pathc;
    char **gl_pathv;
} glob_t;

/* ---- Devices and sockets ---- */

int ABSENT(ioctl), ABSENT(if_nametoindex), ABSENT(eventfd), ABSENT(eventfd_write),
    ABSENT(epoll_create1), ABSENT(epoll_wait), ABSENT(tcgetattr), ABSENT(tcsetattr);
enum {
    EPOLL_CLOEXEC = 300,
    TCSANOW,
    VMIN,
    SIOCOUTQ,
    SIOCOUTQNSD,
    SIOCDIFADDR,
    SO_NO_CHECK,
    MSG_ERRQUEUE,
    TCP_INFO
};
struct epoll_event {
    uint32_t events;
};
struct termios {
    char c_cc[VMIN + 1];
};
struct in6_ifreq {
    struct in6_addr address;
    int prefix, index;
};
struct tcp_info {
    uint32_t tcpi_data_segs_in, tcpi_retransmits, tcpi_sacked, tcpi_unacked, tcpi_snd_wnd;
};

/* ---- Namespaces, and the rest that the tests of the core name ---- */

int ABSENT(unshare), ABSENT(mount), ABSENT(geteuid), ABSENT(getegid), ABSENT(sched_getaffinity),
    ABSENT(CPU_COUNT), ABSENT(prctl), ABSENT(posix_openpt), ABSENT(unlockpt), ABSENT(mknod),
    ABSENT(alarm), ABSENT(WIFEXITED), ABSENT(WEXITSTATUS);
enum {
    CLONE_NEWUSER = 400,
    CLONE_NEWNS,
    MS_REC,
    MS_PRIVATE,
    MS_BIND,
    PR_SET_NAME,
    RLIMIT_CPU,
    RLIM_INFINITY,
    SYS_membarrier,
    SIGRTMIN,
    SIGURG,
    SIGWINCH,
    EFD_CLOEXEC,
    O_NOCTTY,
    S_IFSOCK
};

#endif
