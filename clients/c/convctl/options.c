#include "convctl/options.h"

#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "convctl/process.h"

static const struct {
    const char *name;
    char letter;
    const char *value; /* NULL for a switch. */
    const char *help;
} options[OPTION_COUNT] = {
    [OPTION_URL] = {"url", 'u', "URL",
                    "http://HOST:PORT, https://HOST:PORT or unix:PATH ($CONVD_URL)"},
    [OPTION_TOKEN] = {"token", 0, "TOKEN", "the bearer token ($CONVD_TOKEN)"},
    [OPTION_TOKEN_FILE] = {"token-file", 0, "FILE", "a file that holds the token"},
    [OPTION_CA_FILE] = {"ca-file", 0, "FILE", "the certificates to trust ($CONVD_CA_FILE)"},
    [OPTION_RETRIES] = {"retries", 0, "N", "how often to retry a 503 (5)"},
    [OPTION_TIMEOUT] = {"timeout", 0, "SECONDS",
                        "give up on a request, or a case, after this long"},
    [OPTION_QUIET] = {"quiet", 'q', NULL, "show no progress"},
    [OPTION_HELP] = {"help", 'h', NULL, "show this help"},
    [OPTION_VERSION] = {"version", 0, NULL, "show the version"},
    [OPTION_OUTPUT] = {"output", 'o', "[NAME=]FILE", "write the result, or one output, to FILE"},
    [OPTION_FORMAT] = {"format", 0, "FORMAT",
                       "json, npy, png, wav and so on, whatever FILE is called"},
    [OPTION_NORMALIZE] = {"normalize", 0, NULL, "stretch an image or a sound to its full range"},
    [OPTION_PROFILE] = {"profile", 0, NULL, "run, graph: print each step's kernel and time"},
    [OPTION_RESULT] = {"result", 'r', "[NAME=]FILE", "compare: your own result"},
    [OPTION_TOLERANCE] = {"tolerance", 0, "X",
                          "compare, check: the error allowed, over the largest magnitude"},
    [OPTION_CASES] = {"count", 0, "N", "cases: how many to write (100)"},
    [OPTION_SEED] = {"seed", 0, "N", "cases: the same seed gives the same cases (0)"},
    [OPTION_JUNIT] = {"junit", 0, "FILE", "check: also write a JUnit report"},
    [OPTION_REPEAT] = {"repeat", 'n', "N", "bench: how many runs to time (10)"},
    [OPTION_JSON] = {"json", 0, NULL, "print a listing, a report or a profile as JSON"},
};

/* What getopt_long gives for an option. */
static int code_of(option_id id) {
    return options[id].letter ? options[id].letter : UCHAR_MAX + 1 + (int)id;
}

static option_id option_with_code(int code, const char *word) {
    for (option_id id = 0; id < OPTION_COUNT; id++)
        if (code_of(id) == code)
            return id;
    if (code == ':')
        fail_usage("%s needs a value", word);
    if (optopt > 0 && optopt <= UCHAR_MAX)
        fail_usage("unknown option -%c", optopt);
    fail_usage("unknown option %s", word);
}

command_line *command_line_read(int argc, char **argv) {
    command_line *line = lasting(sizeof *line);
    line->words = lasting(((size_t)argc + 1) * sizeof *line->words);
    /* The dash has words given back in place, so that options may follow them. */
    char letters[2 * OPTION_COUNT + 3] = "-:", *end = letters + 2;
    struct option names[OPTION_COUNT + 1] = {0};
    for (option_id id = 0; id < OPTION_COUNT; id++) {
        names[id] = (struct option){options[id].name, options[id].value != NULL, NULL, code_of(id)};
        if (options[id].letter)
            end += sprintf(end, "%c%s", options[id].letter, options[id].value ? ":" : "");
        line->given[id].values = lasting((size_t)argc * sizeof(char *));
    }
    char **word = line->words;
    for (int code; (code = getopt_long(argc, argv, letters, names, NULL)) != -1;) {
        if (code == 1) {
            *word++ = optarg;
            continue;
        }
        option_id id = option_with_code(code, argv[optind - 1]);
        if (options[id].value || line->given[id].count == 0)
            line->given[id].values[line->given[id].count++] = optarg ? optarg : "";
    }
    while (optind < argc)
        *word++ = argv[optind++];
    return line;
}

void options_restrict(const command_line *line, unsigned allowed, const char *command) {
    for (option_id id = OPTION_OUTPUT; id < OPTION_COUNT; id++)
        if (line->given[id].count > 0 && !(allowed >> id & 1))
            fail_usage("%s takes no --%s", command, options[id].name);
}

const char *option_text(const command_line *line, option_id id) {
    return line->given[id].count > 0 ? line->given[id].values[line->given[id].count - 1] : NULL;
}

double option_number(const command_line *line, option_id id, double least, double fallback) {
    const char *text = option_text(line, id);
    if (!text)
        return fallback;
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= least))
        fail_usage("--%s must be a number from %g up, but is \"%s\"", options[id].name, least,
                   text);
    return value;
}

int option_integer(const command_line *line, option_id id, int least, int fallback) {
    double value = option_number(line, id, least, fallback);
    if (value != floor(value) || value > INT_MAX)
        fail_usage("--%s must be a whole number up to %d, but is \"%s\"", options[id].name, INT_MAX,
                   option_text(line, id));
    return (int)value;
}

void options_print_help(void) {
    for (option_id id = 0; id < OPTION_COUNT; id++) {
        const char *form =
            lasting_text("--%s %s", options[id].name, options[id].value ? options[id].value : "");
        printf("  %s %-21s %s\n",
               options[id].letter ? lasting_text("-%c,", options[id].letter) : "   ", form,
               options[id].help);
    }
}
