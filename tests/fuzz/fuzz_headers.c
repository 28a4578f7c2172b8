/* What the server reads from a request's head. The input's lines are the Host, Origin and Accept
 * headers, a list of allowed hosts or origins, and the query string. */
#include <math.h>

#include "fuzz/fuzz.h"
#include "server/http/authority.h"
#include "server/routes/job_options.h"

enum { MAX_PAIRS = 32 };

static void check_host(const char *host, const char *allowed) {
    authority at;
    if (!authority_parse(host, &at)) {
        require(!host_is_allowed(host, allowed), "a malformed host is refused");
        return;
    }
    require(at.port >= NO_PORT && at.port <= 65535, "a port is in range");
    require(at.host[0] && !strpbrk(at.host, "/@ ,[]"), "a host is one name");
    require(host_list_is_valid(host) && host_is_allowed(host, host), "a listed host is allowed");
    require(!host_is_allowed(host, allowed) || host_is_allowed(host, "") ||
                strcasestr(allowed, at.host),
            "no other name is allowed than those listed");
}

static void check_origin(const char *origin, const char *host, const char *allowed) {
    authority at;
    if (origin_is_own(origin, host))
        require(authority_parse(host, &at) && strcasestr(origin, at.host),
                "the daemon's own origin names its host");
    if (origin_is_listed(origin, allowed) && !strchr(allowed, '*'))
        require(authority_parse(strchr(origin, ':') + 3, &at) && strcasestr(allowed, at.host),
                "no other origin is allowed than those listed");
    require(!origin_is_listed(origin, ""), "an empty list allows no origin");
}

static void check_accept(const char *accept) {
    wire_format chosen;
    error err;
    if (negotiate_format(accept, FORMAT_JSON, &chosen, &err))
        require(chosen == FORMAT_JSON || chosen == FORMAT_SAFETENSORS || chosen == FORMAT_NPY,
                "the chosen format can be written");
    else
        require_refusal(&err);
}

static void check_query(char *text) {
    query_pair pairs[MAX_PAIRS];
    size_t count = 0;
    for (char *value; count < MAX_PAIRS && (value = strsep(&text, "&")); count++) {
        pairs[count].key = strsep(&value, "=");
        pairs[count].value = value ? value : "";
    }
    job_options options;
    error err;
    if (!job_options_take(&options, pairs, &count, &err)) {
        require_refusal(&err);
        return;
    }
    require(isfinite(options.timeout) && options.timeout >= 0, "a timeout is a length of time");
    for (size_t i = 0; i < count; i++)
        require(strcmp(pairs[i].key, "format") != 0 && strcmp(pairs[i].key, "timeout") != 0,
                "the request's own keys don't reach the op");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { HOST, ORIGIN, ACCEPT, ALLOWED, QUERY, LINES };
    char *lines[LINES];
    span rest = size > 0 ? (span){(const char *)data, size} : span_of("");
    /* Each has an allocation of its own, so that reading past its end is caught. */
    for (int i = 0; i < LINES; i++) {
        span line = span_split(&rest, '\n');
        lines[i] = strndup(line.data, line.size);
        require(lines[i], "there is memory for a line");
    }
    check_host(lines[HOST], lines[ALLOWED]);
    check_origin(lines[ORIGIN], lines[HOST], lines[ALLOWED]);
    check_accept(lines[ACCEPT]);
    check_query(lines[QUERY]);
    for (int i = 0; i < LINES; i++)
        free(lines[i]);
    return 0;
}
