#include "server/config/units.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/arith.h"

typedef struct {
    const char *suffix;
    double scale;
} unit;

static bool parse_quantity(const char *text, const unit *units, size_t count, double *value) {
    char *end;
    double number = strtod(text, &end);
    size_t length = (size_t)(end - text);
    /* strtod also takes white space, hexadecimal and words. */
    if (length == 0 || text[0] == '-' || strspn(text, "0123456789.eE+-") < length)
        return false;
    end += strspn(end, " ");
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(end, units[i].suffix) == 0) {
            *value = number * units[i].scale;
            return isfinite(*value);
        }
    }
    return false;
}

bool parse_number(const char *text, double *value) {
    return parse_quantity(text, &(unit){"", 1}, 1, value);
}

bool parse_bytes(const char *text, double *bytes) {
    static const unit units[] = {
        {"", 1},         {"B", 1},       {"K", 0x1p10},   {"KB", 0x1p10},  {"KiB", 0x1p10},
        {"M", 0x1p20},   {"MB", 0x1p20}, {"MiB", 0x1p20}, {"G", 0x1p30},   {"GB", 0x1p30},
        {"GiB", 0x1p30}, {"T", 0x1p40},  {"TB", 0x1p40},  {"TiB", 0x1p40},
    };
    return parse_quantity(text, units, COUNT_OF(units), bytes);
}

bool parse_seconds(const char *text, double *seconds) {
    static const unit units[] = {{"", 1}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}};
    return parse_quantity(text, units, COUNT_OF(units), seconds);
}

bool parse_switch(const char *text, bool *on) {
    static const char *const words[] = {"0", "1", "false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *on = i % 2 == 1;
            return true;
        }
    }
    return false;
}
