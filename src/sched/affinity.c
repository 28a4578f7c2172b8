#include "sched/affinity.h"

#include <sched.h>

/* Each thread costs a system call, and a larger pool loses little by one worker. */
enum { MOST_THREADS_PLACED = 7 };

void affinity_avoid_caller(const pthread_t *threads, int count, int *avoided) {
    int cpu = sched_getcpu();
    cpu_set_t allowed;
    if (count > MOST_THREADS_PLACED || cpu < 0 || cpu == *avoided ||
        sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    *avoided = cpu;
    if (CPU_COUNT(&allowed) > count)
        CPU_CLR((size_t)cpu, &allowed);
    for (int i = 0; i < count; i++)
        pthread_setaffinity_np(threads[i], sizeof allowed, &allowed);
}
