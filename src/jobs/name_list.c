#include "jobs/name_list.h"

#include "codec/message.h"
#include "codec/slice.h"
#include "codec/unicode.h"

static bool add_name(name_list *self, const char *key, span name, error *err) {
    if (name.size == 0 || memchr(name.data, '\0', name.size) || !utf8_is_valid(name))
        return FAIL(err, ERR_INVALID_PARAM, NULL, "%s must list names of tensors, as in %s=a,b",
                    key, key);
    if (json_array_size(self->names) == MAX_TENSORS)
        return FAIL(err, ERR_TOO_LARGE, NULL, "%s may list %d names, a fixed limit", key,
                    MAX_TENSORS);
    if (!self->names) {
        self->names = json_array();
        self->seen = json_object();
    }
    json_t *added = json_stringn(name.data, name.size);
    const char *text = json_string_value(added);
    const bool kept = text && (json_object_get(self->seen, text) ||
                               (json_object_set(self->seen, text, added) == 0 &&
                                json_array_append(self->names, added) == 0));
    json_decref(added);
    return kept || FAIL_OUT_OF_MEMORY(err);
}

static bool add_text(name_list *self, const char *key, const char *text, error *err) {
    for (const char *end; text; text = *end ? end + 1 : NULL)
        if (!add_name(self, key, span_between(text, end = strchrnul(text, ',')), err))
            return false;
    return true;
}

static bool add_list(name_list *self, const char *key, const json_t *list, error *err) {
    size_t index = 0;
    do {
        const json_t *name = json_array_get(list, index);
        if (!add_name(self, key, (span){json_string_value(name), json_string_length(name)}, err))
            return false;
    } while (++index < json_array_size(list));
    return true;
}

bool name_list_add(name_list *self, const char *key, const json_t *given, const char *text,
                   error *err) {
    text = given ? json_string_value(given) : text;
    if (json_is_null(given) ||
        (text ? add_text(self, key, text, err) : add_list(self, key, given, err)))
        return true;
    error_set_field(err, "params.%s", key);
    return false;
}

void name_list_free(name_list *self) {
    json_decref(self->names);
    json_decref(self->seen);
}
