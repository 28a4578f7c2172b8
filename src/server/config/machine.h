/* How much of the machine this process may use, by its affinity and its cgroups (v1 or v2). */
#ifndef CONVD_SERVER_CONFIG_MACHINE_H
#define CONVD_SERVER_CONFIG_MACHINE_H

#include <stddef.h>

typedef struct {
    size_t cpus;
    size_t memory_bytes;
} machine_limits;

/* `root` is put before every path under /proc and /sys; it is "" outside tests. */
machine_limits machine_measure(const char *root);

#endif
