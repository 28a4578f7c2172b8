#include "convctl/cases/report.h"

#include <string.h>

#include "base/text.h"
#include "convctl/process.h"
#include "convctl/terminal.h"

/* As a shell would need it. */
static const char *quoted(const char *word) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./:,@%";
    if (*word && !word[strspn(word, plain)])
        return word;
    char *text = lasting(4 * strlen(word) + 3), *end = stpcpy(text, "'");
    for (; *word; word++)
        end = *word == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, word, 1);
    *end = '\'';
    return text;
}

static const char *members_text(json_t *object, const char *key) {
    const char *name, *text = "";
    json_t *value;
    json_object_foreach(object, name, value) {
        value = key ? json_object_get(value, key) : value;
        text = lasting_text("%s %s=%s", text, name,
                            json_is_string(value) ? json_string_value(value)
                                                  : lasting_json_text(value));
    }
    return text;
}

static const char *case_text(const checked_case *of) {
    return lasting_text("%s%s", members_text(json_object_get(of->entry, "inputs"), "shape"),
                        members_text(json_object_get(of->entry, "params"), NULL));
}

static void print_smallest(const check_report *self) {
    const checked_case *of = self->smallest;
    terminal_print("The smallest that fails is %s:\n", of->folder);
    terminal_print(" %s\n", case_text(of));
    terminal_print("  %s\n", of->fault);
    for (const char *line = of->run.log; *line;) {
        int length = (int)strcspn(line, "\n");
        terminal_print("  | %.*s\n", length, line);
        line += length + (line[length] == '\n');
    }
    printf("  To run it again:");
    for (char **word = self->command; *word; word++)
        terminal_print(" %s", quoted(*word));
    terminal_print(" %s .\n", quoted(of->folder));
}

static void print_pattern(const check_report *self, const json_t *rule) {
    static const char *const keys[] = {"with", "without"};
    printf("  %lld of the %zu failures are cases",
           json_integer_value(json_object_get(rule, "failed")), self->failures);
    const char *joint = "";
    for (int key = 0; key < 2; key++) {
        size_t index;
        json_t *name;
        json_array_foreach(json_object_get(rule, keys[key]), index, name) {
            terminal_print("%s %s \"%s\"", joint, keys[key], json_string_value(name));
            joint = " and";
        }
    }
    printf("; %lld such cases pass\n", json_integer_value(json_object_get(rule, "passed")));
}

void report_print(const check_report *self) {
    if (self->failures == 0) {
        terminal_print("ok: all %zu cases of %s pass\n", self->count, self->op);
        return;
    }
    terminal_print("FAILED: %zu of %zu cases of %s\n", self->failures, self->count, self->op);
    print_smallest(self);
    puts("What the failures have in common:");
    size_t index;
    json_t *item;
    json_array_foreach(self->patterns, index, item) {
        print_pattern(self, item);
    }
    if (json_array_size(self->patterns) == 0)
        puts(self->failures == self->count ? "  no case passes, so no trait stands out"
                                           : "  no trait stands out");
    json_array_foreach(self->places, index, item) {
        terminal_print("  every wrong element of %s is at the %s index of axis %lld\n",
                       member_text(item, "output"), member_text(item, "index"),
                       json_integer_value(json_object_get(item, "axis")));
    }
}

static json_t *case_json(const checked_case *of) {
    json_t *outputs = allocated(json_object());
    for (size_t i = 0; i < of->verdict_count; i++)
        json_object_set_new(outputs, of->verdicts[i].output.name, verdict_json(&of->verdicts[i]));
    return allocated(json_pack("{ss sb ss* ss* sf so}", "name", member_text(of->entry, "name"),
                               "ok", !of->fault, "fault", of->fault, "log",
                               of->fault ? of->run.log : NULL, "seconds", of->run.seconds,
                               "outputs", outputs));
}

void report_print_json(const check_report *self) {
    json_t *cases = allocated(json_array());
    for (size_t i = 0; i < self->count; i++)
        json_array_append_new(cases, case_json(&self->cases[i]));
    json_print(json_pack("{sb ss sI sI sO? sO sO so}", "ok", self->failures == 0, "op", self->op,
                         "passed", (json_int_t)(self->count - self->failures), "failed",
                         (json_int_t)self->failures, "smallest",
                         self->smallest ? self->smallest->entry : NULL, "patterns", self->patterns,
                         "places", self->places, "cases", cases));
}

static void put_xml(FILE *file, const char *text) {
    while (*text) {
        if (strchr("<>&\"\n", *text)) {
            fprintf(file, "&#%d;", *text++);
            continue;
        }
        printable_character next = text_take_printable(&text);
        bool is_barred =
            strcmp(next.text, "\xEF\xBF\xBE") == 0 || strcmp(next.text, "\xEF\xBF\xBF") == 0;
        fputs(is_barred ? "?" : next.text, file);
    }
}

static void put_attribute(FILE *file, const char *name, const char *value) {
    fprintf(file, " %s=\"", name);
    put_xml(file, value);
    putc('"', file);
}

void report_write_junit(const check_report *self, FILE *file) {
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n<testsuite", file);
    put_attribute(file, "name", self->op);
    fprintf(file, " tests=\"%zu\" failures=\"%zu\" errors=\"0\">\n", self->count, self->failures);
    for (const checked_case *each = self->cases; each < self->cases + self->count; each++) {
        fputs("<testcase", file);
        put_attribute(file, "classname", self->op);
        put_attribute(file, "name", member_text(each->entry, "name"));
        fprintf(file, " time=\"%.3f\">", each->run.seconds);
        if (each->fault) {
            fputs("<failure", file);
            put_attribute(file, "message", each->fault);
            putc('>', file);
            put_xml(file, lasting_text("%s:%s\n%s", each->folder, case_text(each), each->run.log));
            fputs("</failure>", file);
        }
        fputs("</testcase>\n", file);
    }
    fputs("</testsuite>\n</testsuites>\n", file);
}
