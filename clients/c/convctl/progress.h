/* One line on a terminal that follows a slow call. */
#ifndef CONVCTL_PROGRESS_H
#define CONVCTL_PROGRESS_H

#include "convd/client.h"

convd_progress_callback progress_show;

/* Erases the line, before something else is written. */
void progress_clear(void);

/* Erases it for good, because the result itself is going to the terminal. */
void progress_stop(void);

#endif
