#include "network/credentials.h"
#include <windows.h>

#include <wincrypt.h>

void system_authorities_append(struct buffer *out)
{
    HCERTSTORE store = CertOpenStore(CERT_STORE_PROV_SYSTEM_W, 0, 0,
                                     CERT_SYSTEM_STORE_LOCAL_MACHINE | CERT_STORE_READONLY_FLAG, L"ROOT");
    if (!store)
        return;
    for (PCCERT_CONTEXT each = NULL; (each = CertEnumCertificatesInStore(store, each));) {
        DWORD size = 2 * each->cbCertEncoded + 128;
        char *room = (char *)buffer_reserve(out, size);
        if (room &&
            CryptBinaryToStringA(each->pbCertEncoded, each->cbCertEncoded, CRYPT_STRING_BASE64HEADER, room, &size))
            out->size += size;
    }
    CertCloseStore(store, 0);
}
