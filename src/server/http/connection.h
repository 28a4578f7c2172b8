/* Open connections: their limit, and the clocks that end those whose clients are too slow.
 *
 * libmicrohttpd's own timeout is not used. It counts only silence, cuts off a reply that is still
 * being computed, and spins through its last second. */
#ifndef CONVD_SERVER_HTTP_CONNECTION_H
#define CONVD_SERVER_HTTP_CONNECTION_H

#include <sys/socket.h>

#include "server/config/config.h"

/* Connections that are accepted beyond --max-connections, to be answered with a 503. */
enum { EXCESS_CONNECTIONS = 512 };

typedef struct connection connection;

typedef enum {
    CONNECTION_AWAITING, /* A request's headers. */
    CONNECTION_RECEIVING,
    CONNECTION_WORKING, /* The client is waiting for us, so no clock runs. */
    CONNECTION_SENDING,
} connection_phase;

/* NULL if out of memory. The socket stays the caller's, and must be open until connection_free. */
connection *connection_create(int socket, const struct sockaddr *client, const config *settings);
void connection_free(connection *link);

/* Its IP address, or "unix". */
const char *connection_client(const connection *link);

/* Beyond --max-connections, it takes the place of the longest idle one. ERR_OVERLOADED if none is
 * idle. */
bool connection_admit(connection *link, error *err);

/* Starts the phase's clock afresh. */
void connection_enter(connection *link, connection_phase phase);

/* Bracket work in the middle of a phase, and count the bytes that it moved. */
void connection_pause(connection *link);
void connection_resume(connection *link, size_t bytes_moved);

/* False, with ERR_REQUEST_TIMEOUT, once connections_sweep has ended it. */
bool connection_check_rate(connection *link, error *err);

bool connection_client_gone(const connection *link);

/* Whether the kernel counts what the client has read, so that a reply's progress shows even without
 * calls to connection_resume. */
bool connection_counts_acks(const connection *link);

/* After an early reply, discards what the client still sends, for a bounded time. Closing with
 * unread data would reset the connection before the client had read its status. */
void connection_linger(connection *link);

/* Ends the connections that are too slow. Call it several times in each --idle-timeout. */
void connections_sweep(void);

size_t connections_open(void);

#endif
