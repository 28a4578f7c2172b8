/* Hosts and origins, as headers and flags write them. */
#ifndef CONVD_SERVER_HTTP_AUTHORITY_H
#define CONVD_SERVER_HTTP_AUTHORITY_H

#include <stdbool.h>

enum { NO_PORT = -1 };

typedef struct {
    char host[256]; /* An IPv6 address has lost its brackets. */
    int port;
} authority;

/* Reads HOST or [V6], with or without :PORT. */
bool authority_parse(const char *text, authority *out);

/* Whether a Host header names localhost, an IP address, or one of a comma-separated list. */
bool host_is_allowed(const char *host, const char *allowed);

/* Whether an Origin header has the host and port of a Host header. */
bool origin_is_own(const char *origin, const char *host);

/* Whether a comma-separated list holds the origin, or "*". */
bool origin_is_listed(const char *origin, const char *allowed);

/* Whether each item of such a list could ever match. */
bool origin_list_is_valid(const char *allowed);
bool host_list_is_valid(const char *allowed);

#endif
