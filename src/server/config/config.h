/* The daemon's settings, from flags, the environment and defaults, in that order. */
#ifndef CONVD_SERVER_CONFIG_CONFIG_H
#define CONVD_SERVER_CONFIG_CONFIG_H

#include <stdio.h>

#include "base/error.h"
#include "server/config/machine.h"

enum { WORD_LIST_SIZE = 4096 };

/* Texts point into argv or the environment, and are NULL when unset. Times are in seconds. */
typedef struct {
    const char *listen;
    size_t threads;
    size_t cpus; /* That affinity and the cgroup allow. It has no flag. */
    size_t max_body, max_result, max_memory, max_store;
    double max_flops;
    size_t max_queue, max_connections;
    double timeout, idle_timeout;
    size_t min_rate;
    double drain_delay, drain_timeout;
    const char *token_file;
    bool no_auth;
    const char *tls_cert, *tls_key;
    char allow_origin[WORD_LIST_SIZE], allow_host[WORD_LIST_SIZE]; /* Separated by commas. */
    const char *data_dir;
    int isa; /* An isa, or ISA_COUNT for no cap. */
    const char *device;
    size_t max_device_memory; /* 0 if unset. */
    int log_format, log_level;
    bool help, version;
} config;

/* An error's detail names the setting. */
bool config_load(config *out, int argc, char *const *argv, machine_limits machine, error *err);

void config_print_help(FILE *stream);

#define FAIL_SETTING(err, ...) FAIL(err, ERR_INVALID_PARAM, NULL, __VA_ARGS__)

#endif
