#include "server/config/machine.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_CPUS = 8192 };

typedef struct {
    double cpus, memory_bytes;
} limits;

/* One line of /proc/self/mountinfo. */
typedef struct {
    char subtree[1024]; /* The part of the hierarchy that is mounted. */
    char folder[1024];
    char type[16];
    char options[256];
} mount;

static FILE *open_under(const char *folder, const char *name) {
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%s/%s", folder, name);
    return length < (int)sizeof path ? fopen(path, "re") : NULL;
}

/* The file's `index`th word, or infinity if that is missing, "max" or -1. */
static double read_limit(const char *folder, const char *name, int index) {
    FILE *file = open_under(folder, name);
    if (!file)
        return INFINITY;
    char words[2][32] = {"", ""};
    int count = fscanf(file, "%31s %31s", words[0], words[1]);
    fclose(file);
    double value = count > index ? strtod(words[index], NULL) : 0;
    return value > 0 ? value : INFINITY;
}

static void apply_quota(limits *found, double quota, double period) {
    if (isfinite(period))
        found->cpus = fmin(found->cpus, ceil(quota / period));
}

/* A folder has the files of only one version, and of only the controllers mounted there. */
static void apply_folder(limits *found, const char *folder) {
    apply_quota(found, read_limit(folder, "cpu.max", 0), read_limit(folder, "cpu.max", 1));
    apply_quota(found, read_limit(folder, "cpu.cfs_quota_us", 0),
                read_limit(folder, "cpu.cfs_period_us", 0));
    static const char *const names[] = {"memory.max", "memory.high", "memory.limit_in_bytes"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        found->memory_bytes = fmin(found->memory_bytes, read_limit(folder, names[i], 0));
}

/* The limits of a group's ancestors bind it too. */
static void apply_group(limits *found, const char *root, const mount *at, const char *group) {
    size_t hidden = strcmp(at->subtree, "/") == 0 ? 0 : strlen(at->subtree);
    const char *below = strncmp(group, at->subtree, hidden) == 0 ? group + hidden : "";
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s%s%s", root, at->folder, below) >= (int)sizeof folder)
        return;
    char *top = folder + strlen(root) + strlen(at->folder);
    apply_folder(found, folder);
    for (char *slash; (slash = strrchr(top, '/'));) {
        *slash = '\0';
        apply_folder(found, folder);
    }
}

static bool parse_mount(const char *line, mount *out) {
    const char *tail = strstr(line, " - ");
    return tail && sscanf(line, "%*s %*s %*s %1023s %1023s", out->subtree, out->folder) == 2 &&
           sscanf(tail, " - %15s %*s %255s", out->type, out->options) == 2;
}

/* A v2 group names no controllers. A v1 mount's options include its group's list of them. */
static bool holds_controllers(const mount *at, const char *controllers) {
    if (!controllers[0])
        return strcmp(at->type, "cgroup2") == 0;
    char options[sizeof at->options + 2], wanted[sizeof at->options + 2];
    snprintf(options, sizeof options, ",%s,", at->options);
    snprintf(wanted, sizeof wanted, ",%.255s,", controllers);
    return strcmp(at->type, "cgroup") == 0 && strstr(options, wanted);
}

/* `entry` is a line of /proc/self/cgroup: "ID:CONTROLLERS:GROUP". */
static void apply_membership(limits *found, const char *root, char *entry) {
    strsep(&entry, ":");
    const char *controllers = strsep(&entry, ":");
    const char *group = strsep(&entry, "\n");
    FILE *mounts = group ? open_under(root, "proc/self/mountinfo") : NULL;
    if (!mounts)
        return;
    char line[PATH_MAX];
    mount at;
    while (fgets(line, sizeof line, mounts))
        if (parse_mount(line, &at) && holds_controllers(&at, controllers))
            apply_group(found, root, &at, group);
    fclose(mounts);
}

static double affinity_cpus(void) {
    cpu_set_t sets[MAX_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof sets, sets) != 0)
        return (double)sysconf(_SC_NPROCESSORS_ONLN);
    return CPU_COUNT_S(sizeof sets, sets);
}

machine_limits machine_measure(const char *root) {
    limits found = {
        .cpus = affinity_cpus(),
        .memory_bytes = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE),
    };
    FILE *groups = open_under(root, "proc/self/cgroup");
    if (groups) {
        char entry[PATH_MAX];
        while (fgets(entry, sizeof entry, groups))
            apply_membership(&found, root, entry);
        fclose(groups);
    }
    return (machine_limits){(size_t)fmax(found.cpus, 1), (size_t)found.memory_bytes};
}
