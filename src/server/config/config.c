#include "server/config/config.h"

#include <ctype.h>
#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/arith.h"
#include "base/text.h"
#include "server/config/flags.h"
#include "server/config/units.h"

enum { MAX_FLAGS = 64, NAME_SIZE = 64 };

/* What getopt_long gives for the first flag. Below it are the letters. */
enum { FIRST_CODE = 256 };

/* Large enough for any use, and small enough to convert to every type that it meets. */
#define MOST_BYTES 0x1p62
#define MOST_SECONDS 1e9

static bool set_choice(const flag *row, const char *text, int *choice) {
    const char *word = row->value_name;
    for (int index = 0; *word; index++) {
        size_t length = strcspn(word, "|");
        if (strlen(text) == length && strncasecmp(text, word, length) == 0) {
            *choice = index;
            return true;
        }
        word += length + (word[length] == '|');
    }
    return false;
}

static bool append_words(char *list, const char *text) {
    size_t used = strlen(list), room = WORD_LIST_SIZE - used;
    return (size_t)snprintf(list + used, room, "%s%s", used ? "," : "", text) < room;
}

static bool set_quantity(const flag *row, const char *text, void *field) {
    double value;
    bool parsed = row->kind == FLAG_BYTES     ? parse_bytes(text, &value)
                  : row->kind == FLAG_SECONDS ? parse_seconds(text, &value)
                                              : parse_number(text, &value);
    if (!parsed || (row->kind == FLAG_COUNT && value != floor(value)))
        return false;
    if (row->kind == FLAG_BYTES)
        value = floor(value);
    if ((value == 0 && !row->may_be_zero) || (row->most > 0 && value > row->most))
        return false;
    if (row->kind == FLAG_COUNT || row->kind == FLAG_BYTES) {
        *(size_t *)field = (size_t)fmin(value, MOST_BYTES);
        return value <= MOST_BYTES;
    }
    *(double *)field = row->kind == FLAG_SECONDS ? fmin(value, MOST_SECONDS) : value;
    return true;
}

static bool set_field(const flag *row, const char *text, void *field) {
    switch (row->kind) {
    case FLAG_SWITCH:
    case FLAG_ACTION:
        return parse_switch(text, field);
    case FLAG_TEXT:
        *(const char **)field = text;
        return text[0] != '\0';
    case FLAG_LIST:
        return append_words(field, text);
    case FLAG_CHOICE:
        return set_choice(row, text, field);
    default:
        return set_quantity(row, text, field);
    }
}

static const char *expectation(const flag *row) {
    switch (row->kind) {
    case FLAG_SWITCH:
    case FLAG_ACTION:
        return "true or false";
    case FLAG_LIST:
        return "a list shorter than 4096 bytes";
    case FLAG_COUNT:
        return "a whole number above 0";
    case FLAG_NUMBER:
        return "a number above 0, such as 1e12";
    case FLAG_BYTES:
        return row->may_be_zero ? "a size, such as 64K" : "a size above 0, such as 512M";
    case FLAG_SECONDS:
        return row->may_be_zero ? "a time, such as 5s" : "a time above 0, such as 30s";
    default:
        return row->value_name;
    }
}

/* `variable` is the environment variable that `text` came from, or NULL. */
static bool apply(config *out, const flag *row, const char *text, const char *variable,
                  error *err) {
    if (set_field(row, text, (char *)out + row->offset))
        return true;
    error_set(err, ERR_INVALID_PARAM, NULL, "--%s needs %s", row->name, expectation(row));
    if (row->most > 0)
        error_append(err, " and at most %.0f", row->most);
    error_append(err, ", but %s is '%.200s'", variable ? variable : "it", text);
    return false;
}

static bool refuse_argument(const char *argument, error *err) {
    const char *start = argument + strspn(argument, "-");
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "%.*s", (int)min_size(strcspn(start, "="), NAME_SIZE), start);
    nearest_name search = {.given = name};
    for (const flag *row = flags; row->name; row++)
        nearest_name_offer(&search, row->name);
    return FAIL_SETTING(err, "'%.*s' is not a flag; the nearest is --%s",
                        (int)min_size(strcspn(argument, "="), NAME_SIZE), argument, search.best);
}

static bool takes_value(const flag *row) {
    return row->kind != FLAG_SWITCH && row->kind != FLAG_ACTION;
}

/* `code` is what getopt_long made of `argument`. It allows abbreviations, which a new flag would
 * make ambiguous, and takes the next flag for a forgotten value; both are refused here. */
static bool apply_option(config *out, int code, const char *argument, bool given[], error *err) {
    if (code == 'h')
        return out->help = true;
    int index = (code == ':' ? optopt : code) - FIRST_CODE;
    if (index < 0 || strcspn(argument + 2, "=") != strlen(flags[index].name))
        return refuse_argument(argument, err);
    const flag *row = &flags[index];
    if (code == ':' || (optarg && !strchr(argument, '=') && strncmp(optarg, "--", 2) == 0))
        return FAIL_SETTING(err, "--%s needs a value: %s", row->name, expectation(row));
    given[index] = true;
    return apply(out, row, optarg ? optarg : "true", NULL, err);
}

static bool apply_arguments(config *out, int argc, char *const *argv, bool given[], error *err) {
    struct option options[MAX_FLAGS + 1] = {0};
    for (int i = 0; flags[i].name; i++)
        options[i] = (struct option){flags[i].name,
                                     takes_value(&flags[i]) ? required_argument : optional_argument,
                                     NULL, FIRST_CODE + i};
    optind = 0; /* Starts afresh. */
    for (int next = 1, code; (code = getopt_long(argc, argv, "+:h", options, NULL)) != -1;
         next = optind)
        if (!apply_option(out, code, argv[next], given, err))
            return false;
    return optind >= argc || refuse_argument(argv[optind], err);
}

static bool apply_environment_or_default(config *out, const flag *row, error *err) {
    char variable[NAME_SIZE];
    snprintf(variable, sizeof variable, "CONVD_%s", row->name);
    for (char *letter = variable; *letter; letter++)
        *letter = (char)(*letter == '-' ? '_' : toupper((unsigned char)*letter));
    const char *text = row->kind == FLAG_ACTION ? NULL : getenv(variable);
    if (text && text[0])
        return apply(out, row, text, variable, err);
    return !row->fallback || apply(out, row, row->fallback, NULL, err);
}

bool config_load(config *out, int argc, char *const *argv, machine_limits machine, error *err) {
    *out = (config){
        .threads = min_size(machine.cpus, 1024),
        .cpus = machine.cpus,
        .max_memory = machine.memory_bytes / 2,
        .max_store = machine.memory_bytes / 4,
    };
    bool given[MAX_FLAGS] = {false};
    if (!apply_arguments(out, argc, argv, given, err))
        return false;
    if (out->help || out->version)
        return true;
    for (const flag *row = flags; row->name; row++)
        if (!given[row - flags] && !apply_environment_or_default(out, row, err))
            return false;
    if (!out->tls_cert != !out->tls_key)
        return FAIL_SETTING(err, "--tls-cert and --tls-key must be given together");
    return true;
}
