/* The command line. */
#ifndef CONVCTL_OPTIONS_H
#define CONVCTL_OPTIONS_H

#include <stdbool.h>
#include <stdio.h>

typedef enum {
    OPTION_URL,
    OPTION_TOKEN,
    OPTION_TOKEN_FILE,
    OPTION_CA_FILE,
    OPTION_RETRIES,
    OPTION_TIMEOUT,
    OPTION_QUIET,
    OPTION_HELP,
    OPTION_VERSION,
    /* Only some commands take the rest. */
    OPTION_OUTPUT,
    OPTION_FORMAT,
    OPTION_NORMALIZE,
    OPTION_PROFILE,
    OPTION_RESULT,
    OPTION_TOLERANCE,
    OPTION_CASES,
    OPTION_SEED,
    OPTION_JUNIT,
    OPTION_REPEAT,
    OPTION_JSON,
    OPTION_COUNT
} option_id;

typedef struct {
    char **words; /* All that is not an option. It ends with NULL. */
    struct {
        const char **values;
        size_t count;
    } given[OPTION_COUNT];
} command_line;

command_line *command_line_read(int argc, char **argv);

/* Refuses an option that is neither common nor among the bits of `allowed`. */
void options_restrict(const command_line *line, unsigned allowed, const char *command);

/* The last value that was given, which for a switch is "", or NULL. */
const char *option_text(const command_line *line, option_id id);

/* These refuse a value below `least`. */
double option_number(const command_line *line, option_id id, double least, double fallback);
int option_integer(const command_line *line, option_id id, int least, int fallback);

void options_print_help(void);

#endif
