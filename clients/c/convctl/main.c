/* convctl: the command-line client. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/text.h"
#include "codec/slice.h"
#include "convctl/command.h"
#include "convctl/process.h"
#include "convctl/progress.h"
#include "convctl/token_file.h"

enum {
    SAVES = 1 << OPTION_OUTPUT | 1 << OPTION_FORMAT | 1 << OPTION_NORMALIZE,
    RUNS = SAVES | 1 << OPTION_PROFILE | 1 << OPTION_JSON,
    COMPARES = 1 << OPTION_RESULT | 1 << OPTION_TOLERANCE,
    DRAWS = 1 << OPTION_OUTPUT | 1 << OPTION_FORMAT | 1 << OPTION_CASES | 1 << OPTION_SEED,
    CHECKS = 1 << OPTION_TOLERANCE | 1 << OPTION_JUNIT,
    REPEATS = 1 << OPTION_REPEAT,
    PRINTS_JSON = 1 << OPTION_JSON,
    ANY_NUMBER = 1 << 30
};

typedef struct {
    const char *name; /* One word or two. */
    const char *usage;
    int least_words, most_words;
    unsigned options;
    command_function *run;
    const char *help;
} command;

static const command commands[] = {
    {"run", "OP ARG...", 1, ANY_NUMBER, RUNS, command_run, "run an op"},
    {"graph", "FILE|MODEL ARG...", 1, ANY_NUMBER, RUNS, command_graph,
     "run a graph, or a stored model"},
    {"plan", "JOB", 1, ANY_NUMBER, 0, command_plan, "say what a job would do"},
    {"compare", "JOB -r FILE", 1, ANY_NUMBER, COMPARES | PRINTS_JSON, command_compare,
     "check your own result against the reference"},
    {"cases", "OP LIMIT... -o DIR", 1, ANY_NUMBER, DRAWS, command_cases,
     "write golden cases, within limits such as stride=1,2 size=1..32"},
    {"check", "DIR -- COMMAND", 2, ANY_NUMBER, CHECKS | PRINTS_JSON, command_check,
     "run COMMAND CASE_DIR RESULT_DIR on each case"},
    {"bench", "JOB", 1, ANY_NUMBER, REPEATS | PRINTS_JSON, command_bench, "time a job"},
    {"ops", "[OP]", 0, 1, PRINTS_JSON, command_ops, "list the ops, or describe one"},
    {"bundle list", "", 0, 0, PRINTS_JSON, command_bundle_list, "list the stored bundles"},
    {"bundle put", "NAME ARG...", 2, ANY_NUMBER, 0, command_bundle_put,
     "store an ONNX file, or tensors and perhaps a graph"},
    {"bundle describe", "NAME", 1, 1, 0, command_bundle_describe,
     "print a model's inputs, outputs and config"},
    {"bundle get", "NAME", 1, 1, SAVES, command_bundle_get, "fetch a bundle"},
    {"bundle delete", "NAME", 1, 1, 0, command_bundle_delete, "remove a bundle"},
    {"health", "", 0, 0, 0, command_health, "succeed if the daemon takes jobs"},
};

static void print_help(void) {
    puts("Usage: convctl COMMAND [OPTION...]\n\nCommands:");
    for (const command *row = commands; row < commands + COUNT_OF(commands); row++)
        printf("  %-26s %s\n", lasting_text("%s %s", row->name, row->usage), row->help);
    puts("\nA JOB is OP ARG... or graph FILE|MODEL ARG..., and an ARG is one of:\n"
         "  input=x.npy                a tensor from .npy, .npz, safetensors, JSON or CSV; or "
         "@FILE\n"
         "  input=photo.jpg            a JPEG, PNG, TIFF, WAV or FLAC file\n"
         "  weight=net.safetensors:w1  one tensor of several in a file\n"
         "  weight='[[1,0],[0,-1]]'    a tensor in JSON\n"
         "  weight=net/w1              a tensor of a stored bundle\n"
         "  input=8x3x224x224          only a shape, for plan and bench; one axis is 64x\n"
         "  stride=2  padding=1,2      a param\n"
         "  job.json                   all the tensors, params and graph of a file\n\nOptions:");
    options_print_help();
    puts("\nExample:\n  convctl run conv2d input=x.npy weight=w.npy padding=same -o y.npy\n\n"
         "Exit status: 0 for success, 1 for a failure, 2 for bad usage, 3 if compare or check "
         "disagrees.");
}

/* Moves `*words` past the command's name. */
static const command *find_command(char ***words) {
    const char *name = *(*words)++;
    if (strcmp(name, "bundle") == 0)
        name = lasting_text("bundle %s", **words ? *(*words)++ : "list");
    nearest_name search = {.given = name};
    for (const command *row = commands; row < commands + COUNT_OF(commands); row++) {
        if (strcmp(row->name, name) == 0)
            return row;
        nearest_name_offer(&search, row->name);
    }
    if (search.distance > 2)
        fail_usage("there is no command \"%s\"", name);
    fail_usage("there is no command \"%s\"; the nearest is \"%s\"", name, search.best);
}

static const char *choose_token(const command_line *line) {
    const char *token = option_text(line, OPTION_TOKEN),
               *path = option_text(line, OPTION_TOKEN_FILE);
    if (token && path)
        fail_usage("give --token or --token-file, but not both");
    return path ? token_file_read(path) : token;
}

static convd_client *connect_as(const command_line *line) {
    convd_client *client =
        allocated(convd_client_create(option_text(line, OPTION_URL), choose_token(line)));
    if (option_text(line, OPTION_CA_FILE))
        convd_client_set_ca_file(client, option_text(line, OPTION_CA_FILE));
    if (option_text(line, OPTION_RETRIES))
        convd_client_set_retries(client, option_integer(line, OPTION_RETRIES, 0, 0));
    convd_client_set_timeout(client, option_number(line, OPTION_TIMEOUT, 0, 0));
    if (isatty(STDERR_FILENO) && !option_text(line, OPTION_QUIET))
        convd_client_set_progress(client, progress_show, NULL);
    return client;
}

static int dispatch(const command_line *line) {
    invocation call = {.line = line, .words = line->words};
    if (!call.words[0])
        fail_usage("name a command");
    const command *chosen = find_command(&call.words);
    int count = 0;
    while (call.words[count])
        count++;
    if (count < chosen->least_words || count > chosen->most_words)
        fail_usage("usage: convctl %s %s", chosen->name, chosen->usage);
    options_restrict(line, chosen->options, chosen->name);
    call.client = connect_as(line);
    int status = chosen->run(&call);
    convd_client_free(call.client);
    return status;
}

int main(int argc, char **argv) {
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ); /* So that a message is one write. */
    const command_line *line = command_line_read(argc, argv);
    int status = EXIT_SUCCESS;
    if (option_text(line, OPTION_HELP) || (line->words[0] && strcmp(line->words[0], "help") == 0))
        print_help();
    else if (option_text(line, OPTION_VERSION))
        printf("convctl %s\n", convd_version());
    else
        status = dispatch(line);
    if (fflush(stdout) != 0 || ferror(stdout))
        fail("standard output: %s", strerror(errno));
    return status;
}
