#include "server/http/tls.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "server/config/setting_file.h"

static tls_identity *current;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* For that, and for each `holders`. */

static gnutls_datum_t datum_of(char *text) {
    return (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
}

static bool read_identity(tls_identity *out, const config *settings, error *err) {
    out->certificate = setting_file_read("--tls-cert", settings->tls_cert, err);
    out->key = out->certificate ? setting_file_read("--tls-key", settings->tls_key, err) : NULL;
    if (!out->key)
        return false;
    gnutls_datum_t certificate = datum_of(out->certificate), key = datum_of(out->key);
    int status = gnutls_certificate_allocate_credentials(&out->credentials);
    if (status >= 0)
        status = gnutls_certificate_set_x509_key_mem(out->credentials, &certificate, &key,
                                                     GNUTLS_X509_FMT_PEM);
    return status >= 0 ||
           FAIL_SETTING(err,
                        "--tls-cert %s and --tls-key %s are not a PEM certificate and its key: %s",
                        settings->tls_cert, settings->tls_key, gnutls_strerror(status));
}

static void replace(tls_identity *fresh) {
    pthread_mutex_lock(&lock);
    tls_identity *old = current;
    current = fresh;
    pthread_mutex_unlock(&lock);
    tls_release(old);
}

bool tls_load(const config *settings, error *err) {
    tls_identity *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return FAIL_OUT_OF_MEMORY(err);
    fresh->holders = 1;
    if (!read_identity(fresh, settings, err)) {
        tls_release(fresh);
        return false;
    }
    replace(fresh);
    return true;
}

void tls_clear(void) {
    replace(NULL);
}

tls_identity *tls_hold(void) {
    pthread_mutex_lock(&lock);
    tls_identity *held = current;
    if (held)
        held->holders++;
    pthread_mutex_unlock(&lock);
    return held;
}

void tls_release(tls_identity *held) {
    pthread_mutex_lock(&lock);
    bool last = held && --held->holders == 0;
    pthread_mutex_unlock(&lock);
    if (!last)
        return;
    if (held->credentials)
        gnutls_certificate_free_credentials(held->credentials);
    free(held->certificate);
    free(held->key);
    free(held);
}
