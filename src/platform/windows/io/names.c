/* Asks Windows about the names of hosts and of network interfaces. */
#undef NOUSER /* iphlpapi.h needs the types that this leaves out. */

#include "platform/windows/host/text.h"
#include "platform/windows/io/socket.h"
#include "platform/windows/io/table.h"

#include <iphlpapi.h>
#include <stdlib.h>

/* ---- Hosts ---- */

static int failure_of(int error)
{
    switch (error) {
    case WSATRY_AGAIN:
    case WSANO_RECOVERY:
        return -SLEY_ENAMEAGAIN;
    case WSATYPE_NOT_FOUND:
        return -EINVAL;
    case WSA_NOT_ENOUGH_MEMORY:
    case WSAEMFILE:
    case WSAENOBUFS:
    case WSANOTINITIALISED:
        return sley__errno_of((DWORD)error);
    default:
        return -SLEY_ENONAME;
    }
}

static ssize_t collect(sley_addr **out, const ADDRINFOW *first)
{
    size_t most = 1, count = 0;
    for (const ADDRINFOW *entry = first->ai_next; entry; entry = entry->ai_next)
        most++;
    sley_addr *list = *out = calloc(most, sizeof *list);
    if (!list)
        return -ENOMEM;
    for (const ADDRINFOW *entry = first; entry; entry = entry->ai_next)
        count = sley__addrs_add(list, count, entry->ai_addr, entry->ai_addrlen);
    return (ssize_t)count;
}

static ssize_t look_up_wide(sley_addr **out, const wchar_t *host, const wchar_t *service,
                            ADDRINFOW hints)
{
    static const int types[] = {SOCK_STREAM, SOCK_DGRAM}; /* Some services have only the second. */
    ADDRINFOW *first = NULL;
    int error = WSATYPE_NOT_FOUND;
    sley__winsock_start();
    for (size_t i = 0; i < ARRAYSIZE(types) && error == WSATYPE_NOT_FOUND; i++) {
        hints.ai_socktype = types[i];
        error = GetAddrInfoW(host, *service ? service : NULL, &hints, &first);
    }
    if (error != 0)
        return failure_of(error);
    ssize_t count = collect(out, first);
    FreeAddrInfoW(first);
    return count;
}

static ssize_t look_up(sley_addr **out, const char *host, const char *service, ADDRINFOW hints)
{
    if (*host == '\0') /* To Windows that means this machine. */
        return -SLEY_ENONAME;
    wchar_t *wide_host = NULL, *wide_service = NULL;
    ssize_t result = sley__widen(&wide_host, host);
    if (result >= 0)
        result = sley__widen(&wide_service, service);
    if (result >= 0)
        result = look_up_wide(out, wide_host, wide_service, hints);
    free(wide_host);
    free(wide_service);
    return result;
}

static ssize_t resolve(sley_addr **out, const char *host, const char *service, int family)
{
    return look_up(out, host, service, (ADDRINFOW){.ai_family = family});
}

static ssize_t reverse(char name[SLEY_HOST_TEXT], const char *ip)
{
    sley_addr *addr = NULL;
    ssize_t count = sley__resolve_literal(&addr, ip, "");
    if (!addr)
        return count;
    wchar_t wide[SLEY_HOST_TEXT];
    int error = GetNameInfoW((const struct sockaddr *)&addr->storage, addr->length, wide,
                             SLEY_HOST_TEXT, NULL, 0, NI_NAMEREQD);
    free(addr);
    return error ? failure_of(error) : sley__narrow_into(name, SLEY_HOST_TEXT, wide, wcslen(wide));
}

const sley__names sley__windows_names = {.resolve = resolve, .reverse = reverse};

ssize_t sley__resolve_literal(sley_addr **out, const char *host, const char *service)
{
    return look_up(out, host, service, (ADDRINFOW){.ai_flags = AI_NUMERICHOST});
}

bool sley__ip_parse(void *ip, int family, const char *text)
{
    sley__winsock_start();
    return inet_pton(family, text, ip) == 1;
}

void sley__ip_format(const void *ip, int family, char text[SLEY__HOST_TEXT])
{
    sley__winsock_start();
    inet_ntop(family, ip, text, SLEY__HOST_TEXT);
}

/* ---- Interfaces ---- */

enum { LONGEST_ALIAS = 15 }; /* The text of an address has room for the names of Linux. */

/* An interface has a name, such as "ethernet_32768", and an alias that users see: "Ethernet". */
int sley__interface_index(const char *name)
{
    wchar_t *wide;
    int length = sley__widen(&wide, name);
    if (length < 0)
        return length;
    NET_LUID id;
    NET_IFINDEX index;
    bool found = (ConvertInterfaceAliasToLuid(wide, &id) == NO_ERROR ||
                  ConvertInterfaceNameToLuidW(wide, &id) == NO_ERROR) &&
                 ConvertInterfaceLuidToIndex(&id, &index) == NO_ERROR;
    free(wide);
    return found ? (int)index : -ENODEV;
}

/* Only an alias that is one plain word can stand in an address. Otherwise the index does, as is
 * usual on Windows. */
bool sley__interface_name(uint32_t index, char name[SLEY__HOST_TEXT])
{
    static const char plain[] = "-0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    NET_LUID id;
    wchar_t alias[IF_MAX_STRING_SIZE + 1];
    return ConvertInterfaceIndexToLuid(index, &id) == NO_ERROR &&
           ConvertInterfaceLuidToAlias(&id, alias, ARRAYSIZE(alias)) == NO_ERROR &&
           sley__narrow_into(name, LONGEST_ALIAS + 1, alias, wcslen(alias)) > 0 &&
           name[strspn(name, plain)] == '\0' && name[0] >= 'A';
}

u_long sley__interface_as_ipv4(int interface_index)
{
    u_long address = htonl((u_long)interface_index);
    MIB_UNICASTIPADDRESS_TABLE *table;
    if (interface_index == 0 || GetUnicastIpAddressTable(AF_INET, &table) != NO_ERROR)
        return address;
    for (const MIB_UNICASTIPADDRESS_ROW *row = table->Table; row < table->Table + table->NumEntries;
         row++)
        if (row->InterfaceIndex == (NET_IFINDEX)interface_index)
            address = row->Address.Ipv4.sin_addr.s_addr;
    FreeMibTable(table);
    return address;
}
