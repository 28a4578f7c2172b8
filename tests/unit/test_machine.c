/* The default threads and budgets, under made-up /proc and /sys folders. */
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/arith.h"
#include "server/config/config.h"
#include "support/unit.h"

#define V2_MOUNT "35 24 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n"

static char root[64];

static int make_root(void **state) {
    (void)state;
    snprintf(root, sizeof root, "/tmp/convd-machine-XXXXXX");
    return mkdtemp(root) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static int remove_root(void **state) {
    (void)state;
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *name, const char *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static void expect(size_t cpus, size_t memory_bytes) {
    machine_limits found = machine_measure(root);
    assert_int_equal(found.cpus, cpus);
    assert_int_equal(found.memory_bytes, memory_bytes);
}

static void v2_limits_come_from_the_group_and_its_ancestors(void **state) {
    (void)state;
    machine_limits whole = machine_measure(root);
    put("proc/self/cgroup", "0::/system.slice/convd.service\n");
    put("proc/self/mountinfo", "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n" V2_MOUNT);
    put("sys/fs/cgroup/system.slice/convd.service/cpu.max", "max 100000\n");
    put("sys/fs/cgroup/system.slice/convd.service/memory.max", "max\n");
    put("sys/fs/cgroup/other.slice/memory.max", "4096\n");
    expect(whole.cpus, whole.memory_bytes);

    put("sys/fs/cgroup/system.slice/convd.service/cpu.max", "150000 100000\n");
    put("sys/fs/cgroup/system.slice/convd.service/memory.max", "268435456\n");
    expect(min_size(2, whole.cpus), 256 * MIB);

    put("sys/fs/cgroup/system.slice/cpu.max", "10000 100000\n");
    put("sys/fs/cgroup/system.slice/memory.high", "134217728\n");
    expect(1, 128 * MIB);
}

static void a_v2_container_sees_its_group_as_the_root(void **state) {
    (void)state;
    put("proc/self/cgroup", "0::/\n");
    put("proc/self/mountinfo", V2_MOUNT);
    put("sys/fs/cgroup/cpu.max", "100000 100000\n");
    put("sys/fs/cgroup/memory.max", "268435456\n");

    config settings;
    error err;
    assert_true(config_load(&settings, 1, (char *[]){"convd", NULL}, machine_measure(root), &err));
    assert_int_equal(settings.threads, 1);
    assert_int_equal(settings.max_memory, 128 * MIB);
    assert_int_equal(settings.max_store, 64 * MIB);
}

static void a_v1_container_has_a_mount_for_each_controller(void **state) {
    (void)state;
    machine_limits whole = machine_measure(root);
    put("proc/self/cgroup", "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n0::/docker/abc\n");
    put("proc/self/mountinfo",
        "40 35 0:31 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
        "41 35 0:32 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    expect(whole.cpus, whole.memory_bytes);

    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "268435456\n");
    expect(1, 256 * MIB);
}

#define UNDER_NEW_ROOT(test) cmocka_unit_test_setup_teardown(test, make_root, remove_root)

int main(void) {
    const struct CMUnitTest tests[] = {
        UNDER_NEW_ROOT(v2_limits_come_from_the_group_and_its_ancestors),
        UNDER_NEW_ROOT(a_v2_container_sees_its_group_as_the_root),
        UNDER_NEW_ROOT(a_v1_container_has_a_mount_for_each_controller)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
