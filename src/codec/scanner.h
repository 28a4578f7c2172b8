/* Walks JSON text in place and checks its syntax. jansson would take 40 bytes and a microsecond for
 * each number of a tensor, and refuses the NaN and Infinity that Python writes.
 *
 * A function that returns false has set the scanner's error. */
#ifndef CONVD_CODEC_SCANNER_H
#define CONVD_CODEC_SCANNER_H

#include "codec/builder.h"

typedef struct {
    const char *start, *at, *end;
    int depth;
    const char *what; /* For errors, such as "the body". */
    message *owner;   /* Keeps what is copied out of the text. */
    error *err;
    const char *counted; /* How far the owner's checkpoint has been told of. */
    /* It has passed what stricter readers refuse: a bare NaN or Infinity, a count such as 2.0, or a
     * skipped number that no double can hold. */
    bool nonstandard;
} scanner;

static inline scanner scanner_over(span text, const char *what, message *owner, error *err) {
    return (scanner){text.data, text.data, span_end(text), 0, what, owner, err, text.data, false};
}

/* Counts what has been read since the last call, which each loop makes often. */
static inline bool scan_progress(scanner *scan) {
    size_t work = scan->at > scan->counted ? (size_t)(scan->at - scan->counted) : 0;
    scan->counted = scan->at;
    return checkpoint_count(scan->owner ? scan->owner->held.checkpoint : NULL, work, scan->err);
}

/* How far a fast loop may go without a call to scan_progress. */
static inline const char *scan_horizon(const scanner *scan) {
    return scan->end - scan->at > CHECKPOINT_STRIDE ? scan->at + CHECKPOINT_STRIDE : scan->end;
}

/* If the checkpoint stops it, it skips all the text, and the scan then fails for that reason. */
void scan_space(scanner *scan);

typedef bool value_reader(scanner *scan, void *context);

/* Reads one value that is the whole text. Bad syntax anywhere outranks the reader's refusal. */
bool scan_document(scanner *scan, value_reader *read, void *context);

/* Skips white space. Gives the next character, or 0 at the end. */
static inline char scan_peek(scanner *scan) {
    if (scan->at < scan->end && is_space(*scan->at))
        scan_space(scan);
    return (char)(scan->at < scan->end ? *scan->at : '\0');
}

/* Takes `word` if it comes next. */
static inline bool scan_word(scanner *scan, const char *word) {
    scan_peek(scan);
    bool found = span_starts_with(span_between(scan->at, scan->end), word);
    scan->at += found ? strlen(word) : 0;
    return found;
}

/* Takes NaN, Infinity or -Infinity if it comes next, bare or quoted, and gives its name; or NULL.
 */
const char *scan_non_finite(scanner *scan);

/* ERR_MALFORMED_BODY, with the line and column. */
bool scan_malformed(scanner *scan, const char *format, ...) PRINTF_LIKE(2, 3);
bool scan_expected(scanner *scan, const char *expected);

/* "an array", "a string" and so on, for the value that comes next. */
const char *scan_kind(scanner *scan);

bool scan_skip(scanner *scan);

/* The text between a string's quotes, with its escapes checked but left in. */
bool scan_raw_string(scanner *scan, span *raw, bool *has_escapes);

/* Writes a raw string without its escapes, in no more bytes, and returns the end. */
char *unescape(char *target, span raw);

/* A raw string without its escapes and white space, which the owner keeps. */
bool scan_compact(scanner *scan, span raw, span *compact);

/* A terminated string that the owner keeps. */
bool scan_string(scanner *scan, const char **text);

/* A whole number that is not negative. If something else comes it takes nothing, and returns false
 * without an error. */
bool scan_count(scanner *scan, int64_t *count);

/* Calls `read` at each item of the array that comes next. */
bool scan_array(scanner *scan, value_reader *read, void *context);

typedef struct {
    const char *key;
    int index;       /* Among the known keys, or UNKNOWN_KEY. */
    size_t position; /* Of the key, in the text. */
} member;

enum { UNKNOWN_KEY = -1 };

typedef bool member_reader(scanner *scan, const member *found, void *context);

/* Calls `read` at each value of the object that comes next, and refuses a repeat of a known key.
 * `known_keys` ends with NULL, or is NULL. */
bool scan_object(scanner *scan, const char *const *known_keys, member_reader *read, void *context);

bool scan_repeated_key(scanner *scan, const member *found);

/* The known key that is most like `key`. */
const char *nearest_key(const char *key, const char *const *known_keys, size_t *distance);

#endif
