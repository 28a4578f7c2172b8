#include <stdlib.h>

#include "base/log.h"
#include "base/version.h"
#include "server/process/server.h"
#include "server/process/signals.h"

enum { EXIT_BAD_SETTING = 2 };

int main(int argc, char **argv) {
    static server self;
    const config *settings = &self.settings;
    error err;
    if (!config_load(&self.settings, argc, argv, machine_measure(""), &err)) {
        fprintf(stderr, "convd: %s\nSee convd --help.\n", err.detail);
        return EXIT_BAD_SETTING;
    }
    if (settings->help) {
        config_print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (settings->version) {
        puts("convd " CONVD_VERSION);
        return EXIT_SUCCESS;
    }
    log_configure((log_level)settings->log_level, (log_format)settings->log_format);
    if (!signals_init()) {
        log_message(LEVEL_ERROR, "could not set up signal handling");
        return EXIT_FAILURE;
    }
    if (!server_run(&self, &err)) {
        log_message(LEVEL_ERROR, "%s", err.detail);
        /* A supervisor restarts on the first, and gives up on the second. */
        return err.code == ERR_OVERLOADED ? EXIT_FAILURE : EXIT_BAD_SETTING;
    }
    return EXIT_SUCCESS;
}
