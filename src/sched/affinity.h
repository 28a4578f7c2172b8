/* Linux often wakes a worker on the processor of the thread that woke it, when the others are busy
 * for a moment, as one is with a local client. The two then take turns for milliseconds, which is
 * all of a small job. So a small pool's workers are barred from their leader's processor. */
#ifndef CONVD_SCHED_AFFINITY_H
#define CONVD_SCHED_AFFINITY_H

#include <pthread.h>

enum { NO_CPU = -1 };

/* Lets the threads run wherever the caller may, but not where it is now. `*avoided` remembers that
 * processor, and starts as NO_CPU. Does nothing where the system refuses. */
void affinity_avoid_caller(const pthread_t *threads, int count, int *avoided);

#endif
