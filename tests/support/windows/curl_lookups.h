/* Keeps libcurl from the resolver, and mends one call of Wine for it. The one file that includes
 * this defines on_lookup(). */
#ifndef SLEY_TESTS_CURL_LOOKUPS_H
#define SLEY_TESTS_CURL_LOOKUPS_H

#include "support/harness.h"

#include <string.h>
#include <wincrypt.h>

/* Called for each name, which is then not found. */
static void on_lookup(const char *name);

static int find_nothing(const char *name, const char *service, const struct addrinfo *hints,
                        struct addrinfo **found)
{
    (void)service, (void)hints, (void)found;
    on_lookup(name);
    WSASetLastError(EAI_NONAME);
    return EAI_NONAME;
}

/* Wine 10 refuses the settings of a chain engine in the size that they have had since Windows 8. */
static BOOL create_chain_engine(const CERT_CHAIN_ENGINE_CONFIG *settings, HCERTCHAINENGINE *out)
{
    CERT_CHAIN_ENGINE_CONFIG older = {0};
    size_t size = offsetof(CERT_CHAIN_ENGINE_CONFIG, hExclusiveTrustedPeople) + sizeof(HCERTSTORE);
    memcpy(&older, settings, size);
    older.cbSize = (DWORD)size;
    return CertCreateCertificateChainEngine(&older, out);
}

/* A DLL calls another through its table of imports, so that is where a call is replaced. If it is
 * not there, the program ends before any name can reach the resolver. */
static void replace_in_libcurl(const wchar_t *library, const char *name, void *replacement)
{
    char *base = (char *)LoadLibraryW(L"libcurl.dll");
    if (!base)
        abort();
    const IMAGE_NT_HEADERS *headers = (void *)(base + ((IMAGE_DOS_HEADER *)base)->e_lfanew);
    IMAGE_DATA_DIRECTORY table = headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IAT];
    void **imports = (void **)(base + table.VirtualAddress);
    void *real = (void *)GetProcAddress(GetModuleHandleW(library), name);
    for (size_t i = 0; real && i < table.Size / sizeof *imports; i++) {
        if (imports[i] == real &&
            VirtualProtect(&imports[i], sizeof *imports, PAGE_READWRITE, &(DWORD){0})) {
            imports[i] = replacement;
            return;
        }
    }
    abort();
}

__attribute__((constructor)) static void replace_libcurls_calls(void)
{
    replace_in_libcurl(L"ws2_32.dll", "getaddrinfo", (void *)find_nothing);
    replace_in_libcurl(L"crypt32.dll", "CertCreateCertificateChainEngine",
                       (void *)create_chain_engine);
}

#endif
