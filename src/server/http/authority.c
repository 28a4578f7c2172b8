#include "server/http/authority.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/arith.h"

enum { ITEM_SIZE = 320 };

typedef struct {
    char scheme[32];
    authority at; /* The port is NO_PORT if it is the scheme's default. */
    int default_port;
} parsed_origin;

static bool parse_port(const char *text, int *port) {
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 5 || text[digits])
        return false;
    *port = (int)strtol(text, NULL, 10);
    return *port <= 65535;
}

bool authority_parse(const char *text, authority *out) {
    bool bracketed = text[0] == '[';
    text += bracketed;
    size_t length = 0;
    while (text[length] && (isalnum((unsigned char)text[length]) ||
                            strchr(bracketed ? ":.%-_" : ".-_", text[length])))
        length++;
    if (length == 0 || length >= sizeof out->host || (bracketed && text[length] != ']'))
        return false;
    memcpy(out->host, text, length);
    out->host[length] = '\0';
    out->port = NO_PORT;
    const char *rest = text + length + bracketed;
    return !rest[0] || (rest[0] == ':' && parse_port(rest + 1, &out->port));
}

static bool origin_parse(const char *text, parsed_origin *out) {
    size_t length = strcspn(text, ":");
    if (length == 0 || length >= sizeof out->scheme || strncmp(text + length, "://", 3) != 0)
        return false;
    for (size_t i = 0; i < length; i++)
        out->scheme[i] = (char)tolower((unsigned char)text[i]);
    out->scheme[length] = '\0';
    if (!authority_parse(text + length + 3, &out->at))
        return false;
    out->default_port = strcmp(out->scheme, "https") == 0 ? 443 : 80;
    if (out->at.port == out->default_port)
        out->at.port = NO_PORT;
    return true;
}

/* Takes the list's next item, without the slash that often ends a pasted origin. */
static bool next_item(const char **list, char item[ITEM_SIZE]) {
    const char *start = *list + strspn(*list, ", ");
    size_t length = strcspn(start, ", ");
    *list = start + length;
    size_t kept = length > 1 && start[length - 1] == '/' ? length - 1 : length;
    snprintf(item, ITEM_SIZE, "%.*s", (int)min_size(kept, ITEM_SIZE), start);
    return length > 0;
}

bool host_is_allowed(const char *host, const char *allowed) {
    authority given, listed;
    struct in6_addr address;
    if (!authority_parse(host, &given))
        return false;
    if (strcasecmp(given.host, "localhost") == 0 || inet_pton(AF_INET, given.host, &address) == 1 ||
        inet_pton(AF_INET6, given.host, &address) == 1)
        return true;
    for (char item[ITEM_SIZE]; next_item(&allowed, item);)
        if (authority_parse(item, &listed) && strcasecmp(listed.host, given.host) == 0)
            return true;
    return false;
}

bool origin_is_own(const char *origin, const char *host) {
    parsed_origin given;
    authority own;
    if (!origin_parse(origin, &given) || !authority_parse(host, &own))
        return false;
    int port = own.port == given.default_port ? NO_PORT : own.port;
    return strcasecmp(given.at.host, own.host) == 0 && given.at.port == port;
}

bool origin_is_listed(const char *origin, const char *allowed) {
    parsed_origin given, listed;
    bool valid = origin_parse(origin, &given);
    for (char item[ITEM_SIZE]; next_item(&allowed, item);) {
        if (strcmp(item, "*") == 0)
            return true;
        if (valid && origin_parse(item, &listed) && strcmp(listed.scheme, given.scheme) == 0 &&
            strcasecmp(listed.at.host, given.at.host) == 0 && listed.at.port == given.at.port)
            return true;
    }
    return false;
}

bool origin_list_is_valid(const char *allowed) {
    parsed_origin listed;
    for (char item[ITEM_SIZE]; next_item(&allowed, item);)
        if (strcmp(item, "*") != 0 && !origin_parse(item, &listed))
            return false;
    return true;
}

bool host_list_is_valid(const char *allowed) {
    authority listed;
    for (char item[ITEM_SIZE]; next_item(&allowed, item);)
        if (!authority_parse(item, &listed))
            return false;
    return true;
}
