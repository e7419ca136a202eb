/* What the TLS library asks of the system. No other file of it asks which system that is. */
#include <sley/base.h> /* On Windows, OpenSSL's headers must follow the system's. */

#ifdef _WIN32
#include <wincrypt.h>
#else
#include <arpa/inet.h>
#endif

#include "platform.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool sley__tls_is_ip_address(const char *text)
{
    struct in6_addr address;
    return inet_pton(AF_INET, text, &address) == 1 || inet_pton(AF_INET6, text, &address) == 1;
}

#ifndef _WIN32

int sley__tls_open_file(BIO **out, const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return -errno;
    *out = BIO_new_fp(file, BIO_CLOSE);
    if (!*out)
        (void)fclose(file);
    return *out ? 0 : -ENOMEM;
}

bool sley__tls_trust_system(SSL_CTX *ctx) { return SSL_CTX_set_default_verify_paths(ctx) == 1; }

#else

/* OpenSSL's DLL cannot use a FILE that another module has opened. It takes paths as UTF-8. */
int sley__tls_open_file(BIO **out, const char *path)
{
    if (MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, NULL, 0) == 0)
        return -EILSEQ;
    errno = 0;
    *out = BIO_new_file(path, "rbN");
    return *out ? 0 : errno ? -errno : -ENOMEM;
}

/* The store limits some authorities to other work, such as signing code. An empty list means all
 * purposes if the last error is CRYPT_E_NOT_FOUND, and otherwise none. */
static bool may_vouch_for_servers(const CERT_CONTEXT *authority)
{
    DWORD size = 0;
    if (!CertGetEnhancedKeyUsage(authority, 0, NULL, &size))
        return GetLastError() == (DWORD)CRYPT_E_NOT_FOUND;
    CERT_ENHKEY_USAGE *purposes = malloc(size);
    bool may = false;
    SetLastError(0);
    if (purposes && CertGetEnhancedKeyUsage(authority, 0, purposes, &size)) {
        may = purposes->cUsageIdentifier == 0 && GetLastError() == (DWORD)CRYPT_E_NOT_FOUND;
        for (DWORD i = 0; i < purposes->cUsageIdentifier; i++)
            may |= strcmp(purposes->rgpszUsageIdentifier[i], szOID_PKIX_KP_SERVER_AUTH) == 0;
    }
    free(purposes);
    return may;
}

static bool is_in(HCERTSTORE store, const CERT_CONTEXT *certificate)
{
    const CERT_CONTEXT *found =
        store ? CertFindCertificateInStore(store, X509_ASN_ENCODING, 0, CERT_FIND_EXISTING,
                                           certificate, NULL)
              : NULL;
    CertFreeCertificateContext(found);
    return found != NULL;
}

/* The user's stores include the machine's. */
static HCERTSTORE open_store(const wchar_t *name)
{
    return CertOpenStore(CERT_STORE_PROV_SYSTEM_W, 0, 0,
                         CERT_SYSTEM_STORE_CURRENT_USER | CERT_STORE_READONLY_FLAG, name);
}

static bool trust_windows_store(X509_STORE *trusted)
{
    HCERTSTORE roots = open_store(L"Root");
    if (!roots)
        return true;
    HCERTSTORE disallowed = open_store(L"Disallowed");
    bool ok = true;
    for (const CERT_CONTEXT *root = NULL; (root = CertEnumCertificatesInStore(roots, root));) {
        if (!may_vouch_for_servers(root) || is_in(disallowed, root))
            continue;
        const unsigned char *bytes = root->pbCertEncoded;
        X509 *authority = d2i_X509(NULL, &bytes, (long)root->cbCertEncoded);
        if (authority && X509_STORE_add_cert(trusted, authority) != 1)
            ok = false;
        X509_free(authority);
    }
    if (disallowed)
        CertCloseStore(disallowed, 0);
    CertCloseStore(roots, 0);
    return ok;
}

/* As on Linux, a file or folder that cannot be read adds no authority. */
static void trust_variable(SSL_CTX *ctx, const wchar_t *name, int (*load)(SSL_CTX *, const char *))
{
    wchar_t wide[1024];
    char path[3 * 1024];
    DWORD length = GetEnvironmentVariableW(name, wide, ARRAYSIZE(wide));
    if (length > 0 && length < ARRAYSIZE(wide) &&
        WideCharToMultiByte(CP_UTF8, 0, wide, -1, path, sizeof path, NULL, NULL) > 0)
        (void)load(ctx, path);
}

/* OpenSSL's default paths are those of the machine that built it. Any user may be able to create
 * them here, so they are not trusted. */
bool sley__tls_trust_system(SSL_CTX *ctx)
{
    trust_variable(ctx, L"SSL_CERT_FILE", SSL_CTX_load_verify_file);
    trust_variable(ctx, L"SSL_CERT_DIR", SSL_CTX_load_verify_dir);
    return trust_windows_store(SSL_CTX_get_cert_store(ctx));
}

#endif
