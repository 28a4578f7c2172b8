#include "convctl/command.h"

#include <stdlib.h>
#include <string.h>

#include "convctl/process.h"
#include "convctl/progress.h"
#include "convctl/terminal.h"

enum { HTTP_UNAUTHORIZED = 401 };

void require_success(const convd_client *client, convd_status status) {
    progress_clear();
    const convd_error *why = convd_client_error(client);
    if (status == CONVD_OK)
        return;
    if (why->http_status == HTTP_UNAUTHORIZED)
        fail("%s (convctl takes it from CONVD_TOKEN or --token-file)", why->detail);
    if (!*why->code)
        fail("%s", why->detail);
    fail("%s (%d %s%s%s)", why->detail, why->http_status, why->code, *why->field ? " at " : "",
         why->field);
}

json_t *answer_parse(char *json) {
    json_t **held = lasting(sizeof(json_t *));
    *held = allocated(json_loads(json, 0, NULL));
    free(json);
    return *held;
}

void answer_print(char *json) {
    json_escaper state = {0};
    terminal_put_json(stdout, &state, json, strlen(json));
    terminal_end_json(stdout, &state);
    free(json);
}

void json_print(json_t *value) {
    answer_print(allocated(json_dumps(allocated(value), JSON_COMPACT)));
    putchar('\n');
    json_decref(value);
}

json_t *shape_json(const shape *of) {
    json_t *list = allocated(json_array());
    for (int axis = 0; axis < of->rank; axis++)
        json_array_append_new(list, allocated(json_integer(of->dim[axis])));
    return list;
}

bool shape_from_json(const json_t *list, shape *out) {
    if (!json_is_array(list) || json_array_size(list) > MAX_RANK)
        return false;
    *out = (shape){.rank = (int)json_array_size(list)};
    for (int axis = 0; axis < out->rank; axis++) {
        const json_t *size = json_array_get(list, (size_t)axis);
        if (!json_is_integer(size) || (out->dim[axis] = json_integer_value(size)) < 0)
            return false;
    }
    return true;
}
