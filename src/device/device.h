/* The GPU that the daemon uses, if any. Once it is open, all of this is thread-safe. */
#ifndef CONVD_DEVICE_DEVICE_H
#define CONVD_DEVICE_DEVICE_H

#include "device/driver.h"

typedef struct {
    const char *name; /* "cpu", "cuda" or "cuda:N", in any letter case. */
    size_t max_bytes; /* 0 for half of what is free. */
    int threads;
} device_options;

/* Call device_close whether or not it succeeds. */
bool device_open(const device_options *options, error *err);
void device_close(void);

bool device_is_gpu(void);
/* "cpu" or "cuda:N". */
const char *device_name(void);

/* False, with ERR_INTERNAL, once the GPU has been lost. */
bool device_check(error *err);

/* The driver's choice, which is remembered. */
library_choice device_choose(const library_conv *conv);

/* These three run as tiles of a team that has been entered, and return when the GPU is done. If it
 * fails, the cause is logged and the team is stopped. */
void device_upload(team *crew, void *device, const void *host, size_t bytes);
void device_download(team *crew, void *host, const void *device, size_t bytes);

typedef void lane_function(const void *context, lane *queue);
void device_run(team *crew, lane_function *function, const void *context);

#endif
