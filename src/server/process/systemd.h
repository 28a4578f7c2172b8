/* The daemon's side of systemd's protocols. Outside a unit, or in a build without libsystemd, none
 * of it does anything. */
#ifndef CONVD_SERVER_PROCESS_SYSTEMD_H
#define CONVD_SERVER_PROCESS_SYSTEMD_H

#include "sched/pool.h"

enum { FIRST_INHERITED_SOCKET = 3 };

int systemd_inherited_sockets(void);

void systemd_notify_ready(void);
void systemd_notify_reloading(void);
void systemd_notify_stopping(void);

/* Starts a thread that feeds the watchdog only as long as the pool still runs tiles, and no
 * tile has outlasted the longest deadline of a job. */
bool systemd_watchdog_start(pool *workers, double job_timeout);
void systemd_watchdog_stop(void);

#endif
