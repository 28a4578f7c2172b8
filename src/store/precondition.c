#include "store/precondition.h"

#include "codec/slice.h"

/* A tag of ours has no comma, so splitting one of someone else's does no harm. */
static bool lists(const char *tags, const char *etag, bool weak_too) {
    for (span rest = span_of(tags); etag && rest.size > 0;) {
        span tag = span_trim(span_split(&rest, ','));
        if (weak_too && span_starts_with(tag, "W/"))
            tag = span_after(tag, 2);
        if (span_equals(tag, "*") || (etag[0] && span_equals(tag, etag)))
            return true;
    }
    return false;
}

bool precondition_check(const precondition *wanted, const char *name, const char *etag,
                        error *err) {
    bool matches = !wanted->if_match || lists(wanted->if_match, etag, false);
    if (matches && !(wanted->if_none_match && lists(wanted->if_none_match, etag, true)))
        return true;
    error_set(err, ERR_PRECONDITION_FAILED, NULL, "%s is '%.200s', but the bundle \"%s\" %s%s",
              matches ? "If-None-Match" : "If-Match",
              matches ? wanted->if_none_match : wanted->if_match, name,
              !etag     ? "does not exist"
              : etag[0] ? "has the ETag "
                        : "has a file that is not loaded",
              etag ? etag : "");
    return false;
}
