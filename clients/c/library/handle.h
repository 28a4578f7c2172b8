/* The inside of a client. */
#ifndef CONVD_LIBRARY_HANDLE_H
#define CONVD_LIBRARY_HANDLE_H

#include <curl/curl.h>

#include "library/failure.h"

struct convd_client {
    CURL *curl;
    char *address;       /* As it was given, for messages. */
    char *base_url;      /* What a route is added to. */
    char *authorization; /* A header line, or NULL. */
    int retries;
    convd_progress_callback *progress;
    void *progress_context;
    failure setup; /* A bad setting, which fails every call. */

    /* Of the last call. */
    failure last;
    convd_error error;
    double compute_seconds;
    uint64_t clipped;
};

/* Forgets the last call. False if the client can't be used. */
bool client_begin_call(convd_client *client);

#endif
