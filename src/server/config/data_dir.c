#include "server/config/data_dir.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

static const struct {
    const char *variable, *separators, *below;
} places[] = {
    {"STATE_DIRECTORY", ":", ""}, /* systemd lists all of a unit's. */
    {"XDG_STATE_HOME", "", "/convd"},
    {"HOME", "", "/.local/state/convd"},
};

/* A relative path is ignored, as the XDG specification asks. */
static bool find_default(char folder[DEFAULT_FOLDER_SIZE]) {
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *value = getenv(places[i].variable);
        if (value && value[0] == '/')
            return snprintf(folder, DEFAULT_FOLDER_SIZE, "%.*s%s",
                            (int)strcspn(value, places[i].separators), value,
                            places[i].below) < DEFAULT_FOLDER_SIZE;
    }
    return false;
}

store_options data_dir_options(const config *settings, char folder[DEFAULT_FOLDER_SIZE]) {
    store_options options = {.max_bytes = settings->max_store, .on_demand = !settings->data_dir};
    if (options.on_demand)
        options.folder = find_default(folder) ? folder : NULL;
    else if (strcmp(settings->data_dir, "none") != 0)
        options.folder = settings->data_dir;
    return options;
}
