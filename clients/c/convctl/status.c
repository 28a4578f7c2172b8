/* convctl ops and health: what the daemon says about itself. */
#include <stdlib.h>

#include "convctl/command.h"
#include "convctl/process.h"
#include "convctl/terminal.h"

int command_health(const invocation *call) {
    require_success(call->client, convd_ready(call->client));
    puts("ready");
    return EXIT_SUCCESS;
}

static void print_entry(const json_t *entry, bool is_param) {
    terminal_print("  %-18s %s", member_text(entry, "name"), member_text(entry, "description"));
    size_t index;
    json_t *word, *words = json_object_get(entry, "words");
    json_array_foreach(words, index, word) {
        terminal_print("%s%s%s", index == 0 ? " Words: " : ", ", lasting_json_text(word),
                       index + 1 == json_array_size(words) ? "." : "");
    }
    const json_t *required = json_object_get(entry, "required");
    const json_t *fallback = json_object_get(entry, "default");
    if (is_param && fallback && !json_is_null(fallback))
        terminal_print(" Default: %s.", lasting_json_text(fallback));
    else if (is_param ? json_is_true(required) : json_is_false(required))
        printf(is_param ? " Required." : " Optional.");
    putchar('\n');
}

static void print_section(const json_t *op, const char *key, bool is_param) {
    printf("\n%s:\n", key);
    size_t index;
    json_t *entry;
    json_array_foreach(json_object_get(op, key), index, entry) {
        print_entry(entry, is_param);
    }
}

static void print_op(const json_t *op) {
    terminal_print("%s: %s\n", member_text(op, "name"), member_text(op, "summary"));
    print_section(op, "inputs", false);
    print_section(op, "params", true);
    print_section(op, "outputs", false);
}

static void print_list(const json_t *ops) {
    size_t index;
    json_t *op;
    json_array_foreach(ops, index, op) {
        terminal_print("%-30s %s\n", member_text(op, "name"), member_text(op, "summary"));
    }
}

int command_ops(const invocation *call) {
    char *json;
    require_success(call->client, convd_ops(call->client, call->words[0], &json));
    if (option_text(call->line, OPTION_JSON))
        answer_print(json);
    else if (call->words[0])
        print_op(answer_parse(json));
    else
        print_list(json_object_get(answer_parse(json), "ops"));
    return EXIT_SUCCESS;
}
