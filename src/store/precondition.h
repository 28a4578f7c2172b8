/* If-Match and If-None-Match (RFC 9110, 13.1). */
#ifndef CONVD_STORE_PRECONDITION_H
#define CONVD_STORE_PRECONDITION_H

#include "base/error.h"

/* Each is "*", a list of tags, or NULL. */
typedef struct {
    const char *if_match, *if_none_match;
} precondition;

static inline bool precondition_is_set(const precondition *wanted) {
    return wanted->if_match || wanted->if_none_match;
}

/* ERR_PRECONDITION_FAILED unless both hold. `etag` is NULL if there is no such bundle, and empty if
 * it has a file that could not be loaded. */
bool precondition_check(const precondition *wanted, const char *name, const char *etag, error *err);

#endif
