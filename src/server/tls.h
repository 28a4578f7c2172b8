#ifndef CONVD_SERVER_TLS_H
#define CONVD_SERVER_TLS_H

#include "server/config.h"

/* PEM text. Both are NULL for plain HTTP. */
typedef struct {
    char *certificate, *key;
} tls_identity;

/* Reads --tls-cert and --tls-key and checks that they belong together. Call tls_identity_free
 * whether or not it succeeds. */
bool tls_identity_load(tls_identity *out, const config *settings, error *err);
void tls_identity_free(tls_identity *identity);

#endif
