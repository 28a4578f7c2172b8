#include "server/http/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "server/http/authority.h"
#include "server/process/systemd.h"

#define UNIX_PREFIX "unix:"

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
} socket_address;

static listener_scope scope_of(const socket_address *address) {
    if (address->any.sa_family == AF_UNIX)
        return SCOPE_UNIX;
    const struct in6_addr *v6 = &address->v6.sin6_addr;
    bool loopback = false;
    if (address->any.sa_family == AF_INET)
        loopback = ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    else if (address->any.sa_family == AF_INET6)
        loopback = IN6_IS_ADDR_LOOPBACK(v6) ||
                   (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
    return loopback ? SCOPE_LOOPBACK : SCOPE_NETWORK;
}

static bool check_scope(listener_scope scope, const char *name, const config *settings,
                        error *err) {
    if (scope != SCOPE_NETWORK || settings->token_file || settings->no_auth)
        return true;
    return FAIL_SETTING(err,
                        "listening on %s (--listen, or an inherited socket) is open to the "
                        "network: give --token-file, or --no-auth to let anyone in",
                        name);
}

/* A port may be freed, and an address may come up. */
static bool fail_system(const config *settings, error *err) {
    bool passing = errno == EADDRINUSE || errno == EADDRNOTAVAIL || errno == EMFILE ||
                   errno == ENFILE || errno == ENOBUFS || errno == ENOMEM;
    return FAIL(err, passing ? ERR_OVERLOADED : ERR_INVALID_PARAM, NULL, "--listen %s: %s",
                settings->listen, strerror(errno));
}

/* Fills in the scope and the URL from the socket itself. */
static bool describe(listener *out, const config *settings, error *err) {
    socket_address address;
    memset(&address, 0, sizeof address);
    socklen_t size = sizeof address;
    if (getsockname(out->socket, &address.any, &size) != 0)
        return fail_system(settings, err);
    out->scope = scope_of(&address);
    if (out->scope == SCOPE_UNIX) {
        const char *path = address.local.sun_path;
        snprintf(out->url, sizeof out->url, UNIX_PREFIX "%c%.106s", path[0] ? path[0] : '@',
                 path + 1);
        return true;
    }
    char host[80] = "", port[8] = "";
    getnameinfo(&address.any, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    bool v6 = address.any.sa_family == AF_INET6;
    snprintf(out->url, sizeof out->url, "%s://%s%s%s:%s", settings->tls_cert ? "https" : "http",
             v6 ? "[" : "", host, v6 ? "]" : "", port);
    return true;
}

static bool bind_socket(listener *out, const socket_address *address, socklen_t size) {
    int on = 1;
    out->socket = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return out->socket >= 0 &&
           setsockopt(out->socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
           bind(out->socket, &address->any, size) == 0 && listen(out->socket, SOMAXCONN) == 0;
}

/* Removes a socket file that a killed daemon left behind. */
static void remove_stale_socket(const socket_address *address) {
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe < 0)
        return;
    if (connect(probe, &address->any, sizeof address->local) != 0 && errno == ECONNREFUSED)
        unlink(address->local.sun_path);
    close(probe);
}

static bool bind_unix(listener *out, const config *settings, error *err) {
    const char *path = settings->listen + strlen(UNIX_PREFIX);
    socket_address address = {.local.sun_family = AF_UNIX};
    size_t length = strlen(path);
    if (length == 0 || length >= sizeof address.local.sun_path)
        return FAIL_SETTING(err, "--listen needs a socket path of 1 to %zu bytes, but it has %zu",
                            sizeof address.local.sun_path - 1, length);
    memcpy(address.local.sun_path, path, length + 1);
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISSOCK(status.st_mode))
        return FAIL_SETTING(err, "--listen %s: the path is in use, and not by a socket",
                            settings->listen);
    remove_stale_socket(&address);
    if (!bind_socket(out, &address, sizeof address.local))
        return fail_system(settings, err);
    out->own_path = path;
    return true;
}

/* Of a name's addresses it takes IPv4, which every client of "localhost" tries. */
static bool resolve(const char *text, socket_address *address, socklen_t *size, error *err) {
    authority at;
    if (!authority_parse(text, &at) || at.port == NO_PORT)
        return FAIL_SETTING(err, "--listen needs HOST:PORT, [V6]:PORT or unix:PATH, but it is '%s'",
                            text);
    char port[16];
    snprintf(port, sizeof port, "%d", at.port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
    int failure = getaddrinfo(at.host, port, &hints, &found);
    if (failure)
        return FAIL(err, failure == EAI_NONAME ? ERR_INVALID_PARAM : ERR_OVERLOADED, NULL,
                    "--listen %s: %s", text, gai_strerror(failure));
    const struct addrinfo *best = found;
    for (const struct addrinfo *each = found->ai_next; each; each = each->ai_next)
        if (each->ai_family == AF_INET && best->ai_family != AF_INET)
            best = each;
    memcpy(address, best->ai_addr, best->ai_addrlen);
    *size = best->ai_addrlen;
    freeaddrinfo(found);
    return true;
}

static bool bind_tcp(listener *out, const config *settings, error *err) {
    socket_address address;
    socklen_t size;
    return resolve(settings->listen, &address, &size, err) &&
           check_scope(scope_of(&address), settings->listen, settings, err) &&
           (bind_socket(out, &address, size) || fail_system(settings, err));
}

static bool has_option(int socket, int option, int wanted) {
    int value;
    socklen_t size = sizeof value;
    return getsockopt(socket, SOL_SOCKET, option, &value, &size) == 0 && value == wanted;
}

static bool inherit(listener *out, const config *settings, error *err) {
    out->inherited = true;
    if (!has_option(out->socket, SO_ACCEPTCONN, 1) ||
        !has_option(out->socket, SO_TYPE, SOCK_STREAM) ||
        fcntl(out->socket, F_SETFL, O_NONBLOCK) != 0)
        return FAIL_SETTING(err, "inherited descriptor %d is not a listening stream socket",
                            out->socket);
    return describe(out, settings, err) && check_scope(out->scope, out->url, settings, err);
}

static listener *add_listener(listener_set *set, int socket) {
    set->items[set->count] = (listener){.socket = socket};
    return &set->items[set->count++];
}

bool listeners_open(listener_set *out, const config *settings, error *err) {
    out->count = 0;
    int inherited = systemd_inherited_sockets();
    if (inherited > MAX_LISTENERS)
        return FAIL_SETTING(err, "at most %d sockets can be inherited, but %d came", MAX_LISTENERS,
                            inherited);
    for (int i = 0; i < inherited; i++)
        if (!inherit(add_listener(out, FIRST_INHERITED_SOCKET + i), settings, err))
            return false;
    if (inherited > 0)
        return true;
    listener *own = add_listener(out, -1);
    bool local = strncmp(settings->listen, UNIX_PREFIX, strlen(UNIX_PREFIX)) == 0;
    return (local ? bind_unix : bind_tcp)(own, settings, err) && describe(own, settings, err);
}

void listeners_close(listener_set *set) {
    for (size_t i = 0; i < set->count; i++) {
        if (set->items[i].own_path)
            unlink(set->items[i].own_path);
        if (set->items[i].socket >= 0)
            close(set->items[i].socket);
    }
    set->count = 0;
}
