/* The one table of flags, which drives parsing, the environment, --help and the man page. */
#ifndef CONVD_SERVER_CONFIG_FLAGS_H
#define CONVD_SERVER_CONFIG_FLAGS_H

#include "server/config/config.h"

/* Each kind with the type of its field in `config`. */
typedef enum {
    FLAG_SWITCH,  /* bool */
    FLAG_ACTION,  /* bool; it has no environment variable. */
    FLAG_TEXT,    /* const char * */
    FLAG_LIST,    /* char[WORD_LIST_SIZE]; the flag may be repeated. */
    FLAG_CHOICE,  /* int: the index of a word in `value_name`, which lists them between bars. */
    FLAG_COUNT,   /* size_t */
    FLAG_BYTES,   /* size_t */
    FLAG_NUMBER,  /* double */
    FLAG_SECONDS, /* double */
} flag_kind;

typedef struct {
    const char *name;
    flag_kind kind;
    bool may_be_zero;
    size_t offset;
    const char *value_name;
    const char *fallback; /* The default, read like a given value; or NULL. */
    const char *help;
    double most; /* 0 for no limit but the type's. */
} flag;

/* Ends with a zeroed row. */
extern const flag flags[];

#endif
