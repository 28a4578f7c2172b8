/* The commands, and what they share. */
#ifndef CONVCTL_COMMAND_H
#define CONVCTL_COMMAND_H

#include <jansson.h>

#include "convctl/options.h"
#include "convd/client.h"
#include "tensor/shape.h"

typedef struct {
    convd_client *client;
    const command_line *line;
    char **words; /* Those after the command's name, up to a NULL. */
} invocation;

/* Returns the exit status. */
typedef int command_function(const invocation *call);

command_function command_run, command_graph, command_plan, command_compare, command_bench,
    command_ops, command_health, command_bundle_list, command_bundle_put, command_bundle_get,
    command_bundle_delete;
command_function command_bundle_describe, command_cases, command_check;

/* Ends the process, with the daemon's words, unless the call succeeded. */
void require_success(const convd_client *client, convd_status status);

/* Takes over a question's answer. */
json_t *answer_parse(char *json);
void answer_print(char *json);

/* Takes over the value, and prints it on one line. */
void json_print(json_t *value);

json_t *shape_json(const shape *of);
/* False unless it is a list of sizes. */
bool shape_from_json(const json_t *list, shape *out);

/* "" if the member is missing or no string. */
static inline const char *member_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

#endif
