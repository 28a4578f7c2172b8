/* The signals that steer the daemon, delivered to its main thread alone. */
#ifndef CONVD_SERVER_PROCESS_SIGNALS_H
#define CONVD_SERVER_PROCESS_SIGNALS_H

#include <stdbool.h>

/* Call it before starting any thread. It also ignores SIGPIPE, SIGXFSZ and SIGIO. */
bool signals_init(void);

/* SIGTERM, SIGINT or SIGHUP, or 0 if none came in time. */
int signals_wait(double seconds);

#endif
