/* What differs between systems and compilers. No other header asks which it is built for.
 *
 * On Windows it adds the names from POSIX that sley's calls use. A descriptor is an `int` that
 * holds a SOCKET or a HANDLE, and 0 to 2 stand for the standard handles. */
#ifndef SLEY_PLATFORM_H
#define SLEY_PLATFORM_H

#ifdef __GNUC__
/** Marks a result that must not be dropped, such as an op. */
#define SLEY_USE __attribute__((warn_unused_result))
#define SLEY__PRINTF(text, first) __attribute__((format(printf, text, first)))
#define SLEY__RARE __attribute__((cold))
#else
/** Marks a result that must not be dropped, such as an op. */
#define SLEY_USE
#define SLEY__PRINTF(text, first)
#define SLEY__RARE
#endif

#ifndef _WIN32

#define SLEY__POSIX 1
#define SLEY__WEAK __attribute__((weak))

/* Calls bind at load time where the compiler can ask for that: lazy binding costs a jump on every
 * call, and kilobytes of the stack of whichever task calls first. */
#if __has_attribute(noplt)
#define SLEY_API __attribute__((visibility("default"), noplt))
#else
/** Marks a public call. */
#define SLEY_API __attribute__((visibility("default")))
#endif

#else

#define SLEY__POSIX 0
#define SLEY__WEAK
#define SLEY_API

#include <errno.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

/* ---- Sockets ---- */

#if defined(_MSC_VER) && defined(_WINSOCKAPI_) && !defined(_WINSOCK2API_)
/* windows.h has brought in Winsock 1, which Microsoft's headers of Winsock 2 cannot follow. */
#include <in6addr.h>
typedef int socklen_t;
struct sockaddr_storage {
    unsigned short ss_family;
    int64_t padding[15];
};
#define POLLERR 0x0001
#define POLLHUP 0x0002
#define POLLNVAL 0x0004
#define POLLOUT 0x0010
#define POLLIN 0x0300
#define POLLPRI 0x0400
#else
#pragma push_macro("WIN32_LEAN_AND_MEAN")
#pragma push_macro("NOMINMAX")
#undef WIN32_LEAN_AND_MEAN
#undef NOMINMAX
#define WIN32_LEAN_AND_MEAN
#define NOMINMAX
#ifndef _WINSOCK2API_
#undef _WINSOCKAPI_ /* MinGW's Winsock 2 can follow Winsock 1, and only warns if it sees this. */
#endif
#include <winsock2.h>
#include <ws2tcpip.h>
#pragma pop_macro("NOMINMAX")
#pragma pop_macro("WIN32_LEAN_AND_MEAN")
#endif

#ifndef POLLRDHUP
#define POLLRDHUP 0x2000
#endif

#ifndef SHUT_RD
#define SHUT_RD 0
#define SHUT_WR 1
#define SHUT_RDWR 2
#endif

typedef unsigned short sa_family_t;
typedef unsigned short in_port_t;

struct iovec {
    void *iov_base;
    size_t iov_len;
};

/* ---- Files and processes ---- */

typedef unsigned uid_t;
typedef unsigned gid_t;
#ifdef _MSC_VER
typedef intptr_t ssize_t;
typedef intptr_t pid_t;
typedef unsigned short mode_t;
#endif

#ifndef S_ISDIR
#define S_ISDIR(mode) (((mode)&S_IFMT) == S_IFDIR)
#define S_ISREG(mode) (((mode)&S_IFMT) == S_IFREG)
#endif
#ifndef S_IFLNK
#define S_IFLNK 0xA000
#endif
#ifndef S_ISLNK
#define S_ISLNK(mode) (((mode)&S_IFMT) == S_IFLNK)
#endif
#ifndef SIGKILL
#define SIGKILL 9
#endif

/* ---- The errno values that the C runtime lacks ---- */

#define ESHUTDOWN 1000
#define ETOOMANYREFS 1001
#define EHOSTDOWN 1002
#define EKEYREJECTED 1003
#define EREMOTEIO 1004
#define ENOTNAM 1005
#define ENAVAIL 1006
#define ENONET 1007
#define ERESTART 1008
#define EHWPOISON 1009
#define EDQUOT 1010

#endif

#endif
