/* The certificate that new connections are given. All of it is thread-safe. */
#ifndef CONVD_SERVER_HTTP_TLS_H
#define CONVD_SERVER_HTTP_TLS_H

#include <gnutls/gnutls.h>

#include "server/config/config.h"

typedef struct {
    char *certificate, *key; /* PEM text. */
    gnutls_certificate_credentials_t credentials;
    size_t holders;
} tls_identity;

/* Reads --tls-cert and --tls-key, and checks that they belong together. On failure the old ones
 * stay. */
bool tls_load(const config *settings, error *err);
void tls_clear(void);

/* The current one, which lasts until it is released; NULL for plain HTTP. */
tls_identity *tls_hold(void);
/* Takes NULL. */
void tls_release(tls_identity *held);

#endif
