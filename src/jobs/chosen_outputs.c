#include "jobs/chosen_outputs.h"

#include "codec/message.h"
#include "codec/slice.h"
#include "codec/unicode.h"
#include "ops/params.h"

static bool refuse(error *err) {
    return FAIL_PARAM(err, &outputs_param,
                      "outputs must name one value of the graph or more, as in outputs=a,b");
}

static bool add_name(chosen_outputs *self, span name, error *err) {
    if (name.size == 0 || memchr(name.data, '\0', name.size) || !utf8_is_valid(name))
        return refuse(err);
    if (json_array_size(self->names) == MAX_TENSORS)
        return FAIL(err, ERR_TOO_LARGE, "params.outputs",
                    "a graph may have %d outputs, a fixed limit", MAX_TENSORS);
    if (!self->names) {
        self->names = json_array();
        self->seen = json_object();
    }
    json_t *added = json_stringn(name.data, name.size);
    const char *key = json_string_value(added);
    const bool kept =
        key && (json_object_get(self->seen, key) || (json_object_set(self->seen, key, added) == 0 &&
                                                     json_array_append(self->names, added) == 0));
    json_decref(added);
    return kept || FAIL_OUT_OF_MEMORY(err);
}

bool chosen_outputs_add_text(chosen_outputs *self, const char *text, error *err) {
    span rest = span_of(text);
    do {
        if (!add_name(self, span_trim(span_split(&rest, ',')), err))
            return false;
    } while (rest.size > 0);
    return true;
}

bool chosen_outputs_add_json(chosen_outputs *self, const json_t *given, error *err) {
    if (json_is_string(given))
        return chosen_outputs_add_text(self, json_string_value(given), err);
    for (size_t i = 0; i < json_array_size(given); i++) {
        const json_t *name = json_array_get(given, i);
        if (!add_name(self, (span){json_string_value(name), json_string_length(name)}, err))
            return false;
    }
    return json_array_size(given) > 0 || json_is_null(given) || refuse(err);
}

void chosen_outputs_free(chosen_outputs *self) {
    json_decref(self->names);
    json_decref(self->seen);
}
