/* The static program brings Debian's C library and OpenSSL to a machine that may be laid out otherwise, and whose
 * modules it cannot load. */
#include "base/array.h"
#include "network/libraries.h"
#include <nss.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <unistd.h>
#include <uv.h>

static const char *const authority_files[] = {
    "/etc/ssl/certs/ca-certificates.crt", /* Debian, Ubuntu, Alpine */
    "/etc/pki/tls/certs/ca-bundle.crt",   /* Red Hat, Amazon Linux, Azure Linux */
    "/etc/ssl/ca-bundle.pem",             /* SUSE */
    "/etc/ssl/cert.pem",
};

static bool is_prepared;

/* It passes over nsswitch.conf and openssl.cnf, since either may name modules. */
static void prepare(void)
{
    const char *const *file = authority_files;
    while (file < authority_files + COUNT_OF(authority_files) - 1 && access(*file, R_OK) != 0)
        file++;
    is_prepared = setenv("SSL_CERT_FILE", *file, false) == 0 && setenv("SSL_CERT_DIR", "/etc/ssl/certs", false) == 0 &&
                  __nss_configure_lookup("hosts", "files dns") == 0 &&
                  OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
}

bool libraries_load_curl(struct error *err)
{
    static uv_once_t once = UV_ONCE_INIT;
    uv_once(&once, prepare);
    return is_prepared || error_no_memory(err);
}

bool libraries_load_nats(struct error *err)
{
    return libraries_load_curl(err);
}
