/* What the HTTP client asks of the system. */
#ifndef SLEY_HTTP_PLATFORM_H
#define SLEY_HTTP_PLATFORM_H

#include <sley/sley.h>

#include <curl/curl.h>

/* Calls `fn` the first time, and has other callers wait for that. It serves one function only. */
void sley__http_once(void (*fn)(void));

/* ---- Sockets ---- */

/* Room for any IP address as text. */
enum { SLEY__HTTP_IP_TEXT = 46 };

/* Gives a socket that no child process gets, or a negative errno. */
int sley__http_socket_open(const struct curl_sockaddr *peer);
int sley__http_socket_close(int fd);
/* Whether the peer has ended the connection, or with `or_has_input` has sent anything. */
bool sley__http_socket_has_ended(int fd, bool or_has_input);
/* These give the port, or 0 unless the address is an IP address. */
int sley__http_socket_port(int fd);
int sley__http_split_address(const struct curl_sockaddr *peer, char ip[SLEY__HTTP_IP_TEXT]);
/* The errno for a CURLINFO_OS_ERRNO, or 0 if that names no cause. */
int sley__http_errno_of(long error);

/* ---- Authorities ---- */

/* The values of SSL_CERT_FILE and SSL_CERT_DIR, or NULL. Valid until the thread's next call. */
const char *sley__http_named_ca_file(void);
const char *sley__http_named_ca_folders(void);

/* CURLOPT_SSL_OPTIONS, for a transfer that has a file of authorities or has none. */
long sley__http_tls_options(bool has_ca_file);

/* One of these changes whenever the file does. */
typedef struct sley__http_file_facts {
    uint64_t device, inode, size, changed_ns;
} sley__http_file_facts;

/* False if the file cannot be found. It blocks the thread. */
bool sley__http_look_at_file(sley__http_file_facts *out, const char *path);

#endif
