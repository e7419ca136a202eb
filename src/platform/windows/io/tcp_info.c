/* Tells whether a TCP peer has acknowledged all that was sent, from SIO_TCP_INFO. Windows has had
 * that since version 1703 of Windows 10, and Wine lacks it. There the table of all connections
 * tells, but only once the output has ended. */
#include "platform/windows/io/socket.h"
#include "platform/windows/io/tcp_table.h"

#define TCP_INFO_CODE _WSAIORW(IOC_VENDOR, 39)

enum { ESTABLISHED = 4, FIN_WAIT_1, FIN_WAIT_2, CLOSE_WAIT, CLOSING, LAST_ACK };

/* Windows' TCP_INFO_v0, which MinGW's headers do not declare. */
typedef struct tcp_info {
    ULONG state, segment_size;
    ULONG64 age_ms;
    BOOLEAN has_timestamps;
    ULONG round_trip_us, least_round_trip_us, bytes_in_flight, congestion_window, send_window;
    ULONG receive_window, receive_buffer;
    ULONG64 bytes_out, bytes_in;
    ULONG reordered, resent, fast_resends, duplicate_acks, timeouts;
    UCHAR resent_syns;
} tcp_info;

/* Bytes that wait for the peer's window to open are in no count. */
static bool is_sending(const tcp_info *info)
{
    if (info->state == ESTABLISHED || info->state == CLOSE_WAIT)
        return info->bytes_in_flight != 0 || info->send_window == 0;
    return info->state == FIN_WAIT_1 || info->state == CLOSING || info->state == LAST_ACK;
}

/* Windows does not say how much is left, so the measure falls by what has gone. */
ssize_t sley__windows_undelivered(int fd)
{
    tcp_info info;
    DWORD version = 0, size;
    int status =
        sley__winsock_call(WSAIoctl(sley__socket_of(fd), TCP_INFO_CODE, &version, sizeof version,
                                    &info, sizeof info, &size, NULL, NULL));
    if (status < 0)
        return sley__socket_events(fd, 0) || sley__tcp_table_shows_end_acknowledged(fd) ? 0
                                                                                        : -ENOTSUP;
    return is_sending(&info) ? INT64_MAX / 2 - (ssize_t)(info.bytes_out - info.resent) : 0;
}
