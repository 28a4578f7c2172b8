/* The sockets on which the daemon accepts connections. */
#ifndef CONVD_SERVER_HTTP_LISTENER_H
#define CONVD_SERVER_HTTP_LISTENER_H

#include "server/config/config.h"

enum { MAX_LISTENERS = 8 };

typedef enum { SCOPE_UNIX, SCOPE_LOOPBACK, SCOPE_NETWORK } listener_scope;

typedef struct {
    int socket;
    listener_scope scope;
    bool inherited; /* It outlives the process. */
    char url[160];
    const char *own_path; /* A socket file to remove on closing, or NULL. */
} listener;

typedef struct {
    listener items[MAX_LISTENERS];
    size_t count;
} listener_set;

/* Takes the sockets that systemd passed, or else binds --listen. Refuses one that the network can
 * reach unless there are tokens or --no-auth. Call listeners_close whether or not it succeeds. */
bool listeners_open(listener_set *out, const config *settings, error *err);
void listeners_close(listener_set *set);

#endif
