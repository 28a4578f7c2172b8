/* The main thread's work: housekeeping, reloading and the drain. */
#ifndef CONVD_SERVER_PROCESS_LIFECYCLE_H
#define CONVD_SERVER_PROCESS_LIFECYCLE_H

#include "server/http/http.h"

/* Returns once the daemon has been told to stop and its accepted requests have ended, or have had
 * their time. */
void lifecycle_serve_and_drain(server *self, http_endpoint *endpoints, size_t count);

/* Cancels what is left, and gives last refusals a moment to reach their clients. */
void lifecycle_finish(server *self);

#endif
