/* The bearer tokens that the daemon accepts. All of it is thread-safe. */
#ifndef CONVD_SERVER_HTTP_TOKENS_H
#define CONVD_SERVER_HTTP_TOKENS_H

#include "base/error.h"

/* Replaces the tokens with the file's. On failure the old ones stay. */
bool tokens_load(const char *path, error *err);
void tokens_clear(void);

/* Checks an Authorization header, which may be NULL. */
bool tokens_check(const char *authorization, error *err);

#endif
