/* What the HTTP client asks of the system. No other file of it asks which system that is. */
#include "platform.h"

#include <stdlib.h>
#include <string.h>

#ifndef _WIN32

#include "../../fork.h"

#include <arpa/inet.h>

void sley__http_once(void (*fn)(void))
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fn);
}

int sley__http_socket_open(const struct curl_sockaddr *peer)
{
    int fd = sley__open_private_socket(peer->family, peer->socktype, peer->protocol);
    return fd < 0 ? -errno : fd;
}

int sley__http_socket_close(int fd) { return close(fd); }

bool sley__http_socket_has_ended(int fd, bool or_has_input)
{
    struct pollfd state = {.fd = fd, .events = or_has_input ? POLLIN | POLLRDHUP : POLLRDHUP};
    return poll(&state, 1, 0) > 0;
}

int sley__http_errno_of(long error)
{
    return error > 0 && error != EAGAIN && error != EINPROGRESS ? (int)error : 0;
}

const char *sley__http_named_ca_file(void) { return secure_getenv("SSL_CERT_FILE"); }
const char *sley__http_named_ca_folders(void) { return secure_getenv("SSL_CERT_DIR"); }

long sley__http_tls_options(bool has_ca_file)
{
    (void)has_ca_file;
    return 0;
}

bool sley__http_look_at_file(sley__http_file_facts *out, const char *path)
{
    struct stat s;
    if (stat(path, &s) < 0)
        return false;
    *out = (sley__http_file_facts){s.st_dev, s.st_ino, (uint64_t)s.st_size,
                                   (uint64_t)s.st_ctim.tv_sec * 1000000000 +
                                       (uint64_t)s.st_ctim.tv_nsec};
    return true;
}

#else

enum { LONGEST_PATH = 1024 };

void sley__http_once(void (*fn)(void))
{
    static INIT_ONCE once = INIT_ONCE_STATIC_INIT;
    BOOL is_first;
    if (InitOnceBeginInitialize(&once, 0, &is_first, NULL) && is_first) {
        fn();
        InitOnceComplete(&once, 0, NULL);
    }
}

int sley__http_socket_open(const struct curl_sockaddr *peer)
{
    SOCKET made = WSASocketW(peer->family, peer->socktype, peer->protocol, NULL, 0,
                             WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT);
    if (made != INVALID_SOCKET)
        return (int)made;
    int error = sley__http_errno_of(WSAGetLastError());
    return error ? -error : -EIO;
}

int sley__http_socket_close(int fd) { return closesocket((SOCKET)fd); }

bool sley__http_socket_has_ended(int fd, bool or_has_input)
{
    WSAPOLLFD state = {.fd = (SOCKET)fd, .events = POLLRDNORM};
    return WSAPoll(&state, 1, 0) > 0 && (or_has_input || state.revents & (POLLHUP | POLLERR));
}

int sley__http_errno_of(long error)
{
    static const int pairs[][2] = {
        {WSAEACCES, EACCES},
        {WSAEADDRINUSE, EADDRINUSE},
        {WSAEADDRNOTAVAIL, EADDRNOTAVAIL},
        {WSAEAFNOSUPPORT, EAFNOSUPPORT},
        {WSAECONNABORTED, ECONNRESET},
        {WSAECONNREFUSED, ECONNREFUSED},
        {WSAECONNRESET, ECONNRESET},
        {WSAEHOSTDOWN, EHOSTDOWN},
        {WSAEHOSTUNREACH, EHOSTUNREACH},
        {WSAEMFILE, EMFILE},
        {WSAENETDOWN, ENETDOWN},
        {WSAENETUNREACH, ENETUNREACH},
        {WSAENOBUFS, ENOMEM},
        {WSAETIMEDOUT, ETIMEDOUT},
    };
    for (size_t i = 0; i < ARRAYSIZE(pairs); i++)
        if (pairs[i][0] == error)
            return pairs[i][1];
    return 0;
}

const char *sley__http_named_ca_file(void)
{
    static _Thread_local char path[3 * LONGEST_PATH];
    wchar_t wide[LONGEST_PATH];
    DWORD length = GetEnvironmentVariableW(L"SSL_CERT_FILE", wide, LONGEST_PATH);
    bool is_set = length > 0 && length < LONGEST_PATH &&
                  WideCharToMultiByte(CP_UTF8, 0, wide, -1, path, sizeof path, NULL, NULL) > 0;
    return is_set ? path : NULL;
}

/* Schannel reads no folders of authorities. */
const char *sley__http_named_ca_folders(void) { return NULL; }

/* Schannel would fetch lists of revoked certificates while the loop waits, and refuse a certificate
 * that names no list. A libcurl that is built with OpenSSL uses Windows' store only on request. */
long sley__http_tls_options(bool has_ca_file)
{
    return CURLSSLOPT_NO_REVOKE | (has_ca_file ? 0 : CURLSSLOPT_NATIVE_CA);
}

static uint64_t joined(DWORD high, DWORD low) { return (uint64_t)high << 32 | low; }

bool sley__http_look_at_file(sley__http_file_facts *out, const char *path)
{
    wchar_t wide[LONGEST_PATH];
    if (MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, wide, LONGEST_PATH) == 0)
        return false;
    HANDLE file = CreateFileW(wide, 0, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL,
                              OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    if (file == INVALID_HANDLE_VALUE)
        return false;
    BY_HANDLE_FILE_INFORMATION s;
    FILE_BASIC_INFO times;
    bool found = GetFileInformationByHandle(file, &s) &&
                 GetFileInformationByHandleEx(file, FileBasicInfo, &times, sizeof times);
    CloseHandle(file);
    if (found)
        *out = (sley__http_file_facts){
            s.dwVolumeSerialNumber, joined(s.nFileIndexHigh, s.nFileIndexLow),
            joined(s.nFileSizeHigh, s.nFileSizeLow), (uint64_t)times.ChangeTime.QuadPart * 100};
    return found;
}

#endif

/* ---- Both systems have these calls, but in different headers ---- */

typedef union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} address;

static int port_of(const address *a)
{
    return a->any.sa_family == AF_INET    ? ntohs(a->v4.sin_port)
           : a->any.sa_family == AF_INET6 ? ntohs(a->v6.sin6_port)
                                          : 0;
}

int sley__http_socket_port(int fd)
{
    address local = {0};
    (void)getsockname(fd, &local.any, &(socklen_t){sizeof local});
    return port_of(&local);
}

int sley__http_split_address(const struct curl_sockaddr *peer, char ip[SLEY__HTTP_IP_TEXT])
{
    address a = {0};
    memcpy(&a, &peer->addr, peer->addrlen < sizeof a ? peer->addrlen : sizeof a);
    (void)inet_ntop(peer->family,
                    peer->family == AF_INET ? (void *)&a.v4.sin_addr : &a.v6.sin6_addr, ip,
                    SLEY__HTTP_IP_TEXT);
    return port_of(&a);
}
