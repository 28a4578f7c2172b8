/* Reads one param's value from a query string: as JSON, a tuple, a comma list or a word. */
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "ops/op.h"

enum { MAX_TEXT = 512 };

/* Decoding a query turns the plus of "1e+3" into a space. */
static void restore_exponent_signs(char *text) {
    for (size_t i = 0; text[i] && text[i + 1] && text[i + 2]; i++)
        if ((isdigit((unsigned char)text[i]) || text[i] == '.') &&
            tolower((unsigned char)text[i + 1]) == 'e' && text[i + 2] == ' ')
            text[i + 2] = '+';
}

/* Python prints a list of sizes as (1, 2) or (3,). Other text that has a parenthesis stays. */
static void tuples_to_lists(char *text) {
    if (text[strspn(text, "0123456789+-.eE, ()[]null")])
        return;
    char *previous = NULL;
    for (char *at = text; *at; at++) {
        if (*at == ')' && previous && *previous == ',')
            *previous = ' ';
        if (*at == '(' || *at == ')')
            *at = *at == '(' ? '[' : ']';
        if (*at != ' ')
            previous = at;
    }
}

static char *trim(char *text) {
    while (isspace((unsigned char)*text))
        text++;
    for (size_t size = strlen(text); size > 0 && isspace((unsigned char)text[size - 1]); size--)
        text[size - 1] = '\0';
    return text;
}

static json_t *item_to_json(const char *item) {
    if (strcasecmp(item, "true") == 0 || strcasecmp(item, "false") == 0)
        return json_boolean(strcasecmp(item, "true") == 0);
    if (strcmp(item, "null") == 0)
        return json_null();
    char *end;
    double number = strtod(item, &end);
    if (end == item || *end || !isfinite(number) || strpbrk(item, "xX"))
        return json_string(item);
    errno = 0;
    const json_int_t whole = strtoll(item, &end, 10);
    return *end || errno ? json_real(number) : json_integer(whole);
}

/* Each of these gives the text's items as a list, or NULL if out of memory. */
static json_t *plain_items(char *text) {
    json_t *items = json_array();
    while (items && text) {
        if (json_array_append_new(items, item_to_json(trim(strsep(&text, ",")))) != 0) {
            json_decref(items);
            return NULL;
        }
    }
    return items;
}

static json_t *json_items(const char *text) {
    char list[MAX_TEXT + 2];
    snprintf(list, sizeof list, "[%s]", text);
    errno = 0;
    json_t *items = json_loads(list, 0, NULL);
    /* jansson reports a failed allocation as bad syntax, or not at all. */
    if (errno == ENOMEM) {
        json_decref(items);
        return NULL;
    }
    return items ? items : json_pack("[s]", text);
}

bool param_read_text(param_value *out, const op_def *op, const param_def *def, const char *text,
                     error *err) {
    size_t size = text ? strlen(text) : 0;
    if (size >= MAX_TEXT)
        return FAIL_PARAM(err, def, "%s may have %d characters, but has %zu", def->name,
                          MAX_TEXT - 1, size);
    char copy[MAX_TEXT];
    memcpy(copy, text ? text : "", size + 1);
    text_repair_utf8(copy);
    restore_exponent_signs(copy);
    tuples_to_lists(copy);
    json_t *items = strpbrk(copy, "[\"") ? json_items(copy) : plain_items(copy);
    if (!items)
        return FAIL_OUT_OF_MEMORY(err);

    const json_t *first = json_array_get(items, 0);
    bool list_of_one = def->type == PARAM_INTEGERS && json_is_number(first);
    bool ok = param_read_json(out, op, def,
                              json_array_size(items) == 1 && !list_of_one ? first : items, err);
    json_decref(items);
    return ok;
}
