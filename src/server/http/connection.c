#include "server/http/connection.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/tcp.h>
#include <math.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "base/clock.h"

/* A connection beyond the limit is kept only to be told so. */
#define EXCESS_SECONDS 2.0
/* One that makes way sooner than this after it fell idle may have a request on its way. So it only
 * loses its place, and is closed as any other beyond the limit is. */
#define RECENT_SECONDS 0.25
#define LINGER_SECONDS 30.0
enum { LINGER_SILENCE_MILLISECONDS = 2000 };

typedef enum { RATE_GOOD, RATE_SILENT, RATE_SLOW } rate_verdict;

/* A count of bytes, and how long the phase had been waiting on the client at the time. */
typedef struct {
    uint64_t bytes;
    double waited;
} sample;

struct connection {
    int socket;
    char client[INET6_ADDRSTRLEN];
    const config *settings;
    LIST_ENTRY(connection) siblings;
    bool admitted; /* Under the registry's lock. */

    pthread_mutex_t lock; /* For all that follows. Take it after the registry's. */
    connection_phase phase;
    double started, paused; /* `started` moves forward by each pause; `paused` is 0 outside one. */
    uint64_t bytes_moved;
    bool sampled;
    sample window_start, last_progress;
    rate_verdict verdict;
};

static struct {
    pthread_mutex_t lock;
    LIST_HEAD(, connection) all;
    size_t open, admitted;
} registry = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void admit_if_room(connection *link) {
    if (!link->admitted && registry.admitted < link->settings->max_connections) {
        link->admitted = true;
        registry.admitted++;
    }
}

static void dismiss(connection *link) {
    registry.admitted -= link->admitted;
    link->admitted = false;
}

/* Needs the registry's lock. NULL if every one is in a request. */
static connection *longest_idle(bool only_admitted) {
    connection *found = NULL, *link;
    double since = INFINITY;
    LIST_FOREACH(link, &registry.all, siblings) {
        pthread_mutex_lock(&link->lock);
        if (link->phase == CONNECTION_AWAITING && link->verdict == RATE_GOOD &&
            (link->admitted || !only_admitted) && link->started < since) {
            found = link;
            since = link->started;
        }
        pthread_mutex_unlock(&link->lock);
    }
    return found;
}

/* Needs the registry's lock, and takes NULL. */
static void evict(connection *link, double closed_after) {
    if (!link)
        return;
    pthread_mutex_lock(&link->lock);
    if (link->phase == CONNECTION_AWAITING) {
        dismiss(link);
        if (clock_now() - link->started >= closed_after) {
            link->verdict = RATE_SILENT;
            shutdown(link->socket, SHUT_RDWR);
        }
    }
    pthread_mutex_unlock(&link->lock);
}

static void name_client(connection *link, const struct sockaddr *address) {
    if (address && address->sa_family == AF_INET)
        inet_ntop(AF_INET, &((const struct sockaddr_in *)address)->sin_addr, link->client,
                  sizeof link->client);
    else if (address && address->sa_family == AF_INET6)
        inet_ntop(AF_INET6, &((const struct sockaddr_in6 *)address)->sin6_addr, link->client,
                  sizeof link->client);
}

connection *connection_create(int socket, const struct sockaddr *client, const config *settings) {
    connection *link = malloc(sizeof *link);
    if (!link)
        return NULL;
    *link = (connection){.socket = socket, .settings = settings, .started = clock_now()};
    name_client(link, client);
    pthread_mutex_init(&link->lock, NULL);
    pthread_mutex_lock(&registry.lock);
    /* Past the excess too, a connection could not even be accepted. */
    if (registry.open >= settings->max_connections + EXCESS_CONNECTIONS / 2)
        evict(longest_idle(false), 0);
    LIST_INSERT_HEAD(&registry.all, link, siblings);
    registry.open++;
    admit_if_room(link);
    pthread_mutex_unlock(&registry.lock);
    return link;
}

void connection_free(connection *link) {
    if (!link)
        return;
    pthread_mutex_lock(&registry.lock);
    LIST_REMOVE(link, siblings);
    registry.open--;
    dismiss(link);
    pthread_mutex_unlock(&registry.lock);
    pthread_mutex_destroy(&link->lock);
    free(link);
}

const char *connection_client(const connection *link) {
    return link->client[0] ? link->client : "unix";
}

bool connection_admit(connection *link, error *err) {
    pthread_mutex_lock(&registry.lock);
    admit_if_room(link);
    if (!link->admitted) {
        evict(longest_idle(true), RECENT_SECONDS);
        admit_if_room(link);
    }
    /* A client that closes one connection and opens the next outruns the first one's cleanup. */
    for (connection *other = LIST_FIRST(&registry.all); other && !link->admitted;
         other = LIST_NEXT(other, siblings)) {
        if (other->admitted && connection_client_gone(other))
            dismiss(other);
        admit_if_room(link);
    }
    bool admitted = link->admitted;
    pthread_mutex_unlock(&registry.lock);
    return admitted || FAIL(err, ERR_OVERLOADED, NULL,
                            "all %zu connections that --max-connections allows are in a request",
                            link->settings->max_connections);
}

void connection_enter(connection *link, connection_phase phase) {
    pthread_mutex_lock(&link->lock);
    link->phase = phase;
    link->started = clock_now();
    link->paused = 0;
    link->bytes_moved = 0;
    link->sampled = phase != CONNECTION_SENDING;
    link->window_start = link->last_progress = (sample){0};
    pthread_mutex_unlock(&link->lock);
}

void connection_pause(connection *link) {
    pthread_mutex_lock(&link->lock);
    link->paused = clock_now();
    pthread_mutex_unlock(&link->lock);
}

void connection_resume(connection *link, size_t bytes_moved) {
    pthread_mutex_lock(&link->lock);
    link->started += clock_now() - link->paused;
    link->paused = 0;
    link->bytes_moved += bytes_moved;
    pthread_mutex_unlock(&link->lock);
}

bool connection_check_rate(connection *link, error *err) {
    pthread_mutex_lock(&link->lock);
    rate_verdict verdict = link->verdict;
    pthread_mutex_unlock(&link->lock);
    if (verdict == RATE_SILENT)
        return FAIL(err, ERR_REQUEST_TIMEOUT, NULL,
                    "the client neither sent nor read for %g s, which is --idle-timeout",
                    link->settings->idle_timeout);
    if (verdict == RATE_SLOW)
        return FAIL(err, ERR_REQUEST_TIMEOUT, NULL,
                    "for %g s the client averaged under %zu bytes a second, which is --min-rate",
                    link->settings->idle_timeout, link->settings->min_rate);
    return true;
}

bool connection_client_gone(const connection *link) {
    struct pollfd watched = {.fd = link->socket, .events = POLLRDHUP};
    return poll(&watched, 1, 0) > 0;
}

/* Unix sockets have no such count, and some sandboxes leave it at zero. */
static bool read_bytes_acknowledged(const connection *link, uint64_t *bytes) {
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    if (getsockopt(link->socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0 ||
        info.tcpi_bytes_received == 0)
        return false;
    *bytes = info.tcpi_bytes_acked;
    return true;
}

bool connection_counts_acks(const connection *link) {
    uint64_t bytes;
    return read_bytes_acknowledged(link, &bytes);
}

void connection_linger(connection *link) {
    connection_enter(link, CONNECTION_WORKING);
    shutdown(link->socket, SHUT_WR);
    char discarded[64 * 1024];
    struct pollfd watched = {.fd = link->socket, .events = POLLIN};
    double deadline = clock_now() + LINGER_SECONDS;
    while (clock_now() < deadline && poll(&watched, 1, LINGER_SILENCE_MILLISECONDS) > 0) {
        ssize_t count = recv(link->socket, discarded, sizeof discarded, MSG_DONTWAIT);
        if (count == 0 || (count < 0 && errno != EAGAIN))
            break;
    }
}

static rate_verdict judge_transfer(connection *link, sample now) {
    if (link->phase == CONNECTION_SENDING)
        read_bytes_acknowledged(link, &now.bytes);
    if (!link->sampled)
        link->window_start = link->last_progress = now;
    link->sampled = true;
    if (now.bytes != link->last_progress.bytes)
        link->last_progress = now;

    double period = link->settings->idle_timeout;
    if (now.waited - link->last_progress.waited >= period)
        return RATE_SILENT;
    double elapsed = now.waited - link->window_start.waited;
    if (elapsed < period)
        return RATE_GOOD;
    double rate = (double)(now.bytes - link->window_start.bytes) / elapsed;
    link->window_start = now;
    return rate < (double)link->settings->min_rate ? RATE_SLOW : RATE_GOOD;
}

static rate_verdict judge(connection *link) {
    if (link->phase == CONNECTION_WORKING || link->paused > 0)
        return RATE_GOOD;
    double waited = clock_now() - link->started;
    if (link->phase != CONNECTION_AWAITING)
        return judge_transfer(link, (sample){link->bytes_moved, waited});
    double allowed = fmin(link->settings->idle_timeout, link->admitted ? INFINITY : EXCESS_SECONDS);
    return waited >= allowed ? RATE_SILENT : RATE_GOOD;
}

void connections_sweep(void) {
    pthread_mutex_lock(&registry.lock);
    for (connection *link = LIST_FIRST(&registry.all); link; link = LIST_NEXT(link, siblings)) {
        pthread_mutex_lock(&link->lock);
        rate_verdict verdict = judge(link);
        if (verdict != RATE_GOOD) {
            link->verdict = verdict;
            /* This wakes the connection's thread. An upload is still to be told why. */
            shutdown(link->socket, link->phase == CONNECTION_RECEIVING ? SHUT_RD : SHUT_RDWR);
        }
        pthread_mutex_unlock(&link->lock);
    }
    pthread_mutex_unlock(&registry.lock);
}

size_t connections_open(void) {
    pthread_mutex_lock(&registry.lock);
    size_t count = registry.open;
    pthread_mutex_unlock(&registry.lock);
    return count;
}
