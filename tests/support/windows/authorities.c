/* Edits the user's stores of certificates, but only under Wine, where they belong to the prefix. */
#include "support/authorities.h"
#include "support/scratch.h"

#include <wincrypt.h>

static void put(const wchar_t *name, const CERT_CONTEXT *authority, bool present)
{
    HCERTSTORE store = CertOpenStore(CERT_STORE_PROV_SYSTEM_REGISTRY_W, 0, 0,
                                     CERT_SYSTEM_STORE_CURRENT_USER, name);
    assert_non_null(store);
    const CERT_CONTEXT *old = CertFindCertificateInStore(store, X509_ASN_ENCODING, 0,
                                                         CERT_FIND_EXISTING, authority, NULL);
    if (old)
        assert_true(CertDeleteCertificateFromStore(old));
    if (present)
        assert_true(CertAddCertificateContextToStore(store, authority, CERT_STORE_ADD_NEW, NULL));
    CertCloseStore(store, 0);
}

void set_standing(const char *path, enum standing standing)
{
    if (!GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "wine_get_version"))
        skip();
    BYTE bytes[KIB(4)];
    DWORD size = sizeof bytes;
    assert_true(CryptStringToBinaryA(text_of(path), 0, CRYPT_STRING_BASE64HEADER, bytes, &size,
                                     NULL, NULL));
    const CERT_CONTEXT *authority = CertCreateCertificateContext(X509_ASN_ENCODING, bytes, size);
    assert_non_null(authority);
    put(L"Root", authority, false);
    if (standing == AUTHORITY_FOR_CODE_ONLY)
        assert_true(CertAddEnhancedKeyUsageIdentifier(authority, szOID_PKIX_KP_CODE_SIGNING));
    put(L"Root", authority, standing != AUTHORITY_UNKNOWN);
    put(L"Disallowed", authority, standing == AUTHORITY_BANNED);
    CertFreeCertificateContext(authority);
}
