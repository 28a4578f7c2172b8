/* Builds JSON in chains in which any allocation may fail. Each function takes over its arguments,
 * either of which may be NULL, and gives the container back, or frees it and gives NULL. */
#ifndef CONVD_OPS_JSON_H
#define CONVD_OPS_JSON_H

#include <jansson.h>
#include <stdint.h>

static inline json_t *json_with(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static inline json_t *json_plus(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static inline json_t *json_integers(const int64_t *items, int count) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        list = json_plus(list, json_integer(items[i]));
    return list;
}

/* An integer where it fits one. */
static inline json_t *json_amount(double amount) {
    return amount < 0x1p63 ? json_integer((json_int_t)amount) : json_real(amount);
}

#endif
