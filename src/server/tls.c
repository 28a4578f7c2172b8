#include "server/tls.h"

#include <gnutls/gnutls.h>
#include <stdlib.h>
#include <string.h>

#include "server/setting_file.h"

static gnutls_datum_t datum_of(char *text) {
    return (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
}

/* A GnuTLS status, which says more than libmicrohttpd's failure to start would. */
static int try_identity(const tls_identity *identity) {
    gnutls_certificate_credentials_t credentials;
    int status = gnutls_certificate_allocate_credentials(&credentials);
    if (status < 0)
        return status;
    gnutls_datum_t certificate = datum_of(identity->certificate), key = datum_of(identity->key);
    status =
        gnutls_certificate_set_x509_key_mem(credentials, &certificate, &key, GNUTLS_X509_FMT_PEM);
    gnutls_certificate_free_credentials(credentials);
    return status;
}

bool tls_identity_load(tls_identity *out, const config *settings, error *err) {
    *out = (tls_identity){0};
    if (!settings->tls_cert)
        return true;
    out->certificate = setting_file_read("--tls-cert", settings->tls_cert, err);
    out->key = out->certificate ? setting_file_read("--tls-key", settings->tls_key, err) : NULL;
    if (!out->key)
        return false;
    int status = try_identity(out);
    return status >= 0 ||
           FAIL_SETTING(err,
                        "--tls-cert %s and --tls-key %s are not a PEM certificate and its key: %s",
                        settings->tls_cert, settings->tls_key, gnutls_strerror(status));
}

void tls_identity_free(tls_identity *identity) {
    free(identity->certificate);
    free(identity->key);
    *identity = (tls_identity){0};
}
