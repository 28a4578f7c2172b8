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
