/* convctl check: runs a user's program on each case, and judges what it writes. */
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/text.h"
#include "convctl/cases/folder.h"
#include "convctl/cases/report.h"
#include "convctl/output_file.h"
#include "convctl/process.h"

enum { DEFAULT_SECONDS = 60 };

typedef struct {
    const command_line *line;
    bool is_raw;
} checker;

static double *read_golden(const checker *self, const checked_case *of, const char *file,
                           tensor_info info) {
    const char *path = lasting_text("%s/%s", of->folder, file);
    read_tensor read = folder_read_tensor(path, self->is_raw, info);
    if (read.fault || !shape_equal(&read.info.shape, &info.shape)) {
        program_clean_up();
        fail("%s: %s", path, read.fault ? read.fault : "its shape is not the index's");
    }
    return read.values;
}

/* Gives the fault, or NULL. */
static const char *judge(const checker *self, checked_case *of, const char *name,
                         const json_t *entry) {
    tensor_info output = folder_tensor_info(name, entry), wanted = output;
    bool is_float = dtype_is_float(output.dtype);
    if (output.dtype == DTYPE_F64)
        wanted.dtype = dtype_parse(member_text(of->entry, "dtype"));
    const char *path = folder_tensor_path(program_results_folder(), "", name, self->is_raw);
    read_tensor claim = folder_read_tensor(path, self->is_raw, wanted);
    if (claim.fault) {
        char *fault = lasting_text("the result %s: %s", strrchr(path, '/') + 1, claim.fault);
        text_repair_utf8(fault);
        return fault;
    }
    double *exact = read_golden(self, of, member_text(entry, "file"), output);
    double *bounds = is_float ? read_golden(self, of, member_text(entry, "bound_file"),
                                            (tensor_info){name, DTYPE_F64, output.shape})
                              : NULL;
    verdict *found = &of->verdicts[of->verdict_count++];
    *found = verdict_within(self->line, claim.info, claim.values, output, exact, bounds);
    free(claim.values);
    free(exact);
    free(bounds);
    return verdict_agrees(found) ? NULL : lasting_text("%s: %s", name, verdict_fault(found));
}

static int64_t count_elements(json_t *tensors) {
    int64_t count = 0;
    const char *name;
    json_t *entry;
    json_object_foreach(tensors, name, entry) {
        tensor_info info = folder_tensor_info(name, entry);
        count = count_add(count, shape_count(&info.shape));
    }
    return count;
}

static void check_case(const checker *self, checked_case *of, char **command) {
    json_t *entry, *outputs = json_object_get(of->entry, "outputs");
    of->elements =
        count_add(count_elements(json_object_get(of->entry, "inputs")), count_elements(outputs));
    of->run = program_run(command, of->folder,
                          option_number(self->line, OPTION_TIMEOUT, 0, DEFAULT_SECONDS));
    of->verdicts = lasting(json_object_size(outputs) * sizeof *of->verdicts);
    if ((of->fault = of->run.fault))
        return;
    const char *name;
    json_object_foreach(outputs, name, entry) {
        const char *fault = judge(self, of, name, entry);
        of->fault = of->fault ? of->fault : fault;
    }
}

static check_report *check_all(const invocation *call, const json_t *index) {
    const json_t *cases = json_object_get(index, "cases");
    const char *folder = call->words[0];
    checker self = {call->line, strcmp(member_text(index, "format"), "raw") == 0};
    check_report *report = lasting(sizeof *report);
    *report = (check_report){.op = member_text(index, "op"),
                             .command = call->words + 1,
                             .cases = lasting(json_array_size(cases) * sizeof(checked_case)),
                             .count = json_array_size(cases)};
    for (size_t i = 0; i < report->count; i++) {
        checked_case *each = &report->cases[i];
        each->entry = json_array_get(cases, i);
        each->folder =
            lasting_text("%s%s%s", folder, *folder && folder[strlen(folder) - 1] == '/' ? "" : "/",
                         member_text(each->entry, "name"));
        check_case(&self, each, report->command);
        if (!each->fault)
            continue;
        report->failures++;
        if (!report->smallest || each->elements < report->smallest->elements)
            report->smallest = each;
    }
    program_clean_up();
    return report;
}

int command_check(const invocation *call) {
    /* Bad options are refused before anything runs. */
    option_number(call->line, OPTION_TOLERANCE, 0, 0);
    const json_t *index = folder_read_index(call->words[0]);
    const char *junit_path = option_text(call->line, OPTION_JUNIT);
    output_file *junit = junit_path ? output_file_open(junit_path, FORMAT_JSON) : NULL;
    check_report *report = check_all(call, index);
    report->patterns = find_patterns(report);
    report->places = find_places(report);
    if (junit) {
        report_write_junit(report, junit->stream);
        output_file_finish(junit);
        output_file_commit(junit);
    }
    if (option_text(call->line, OPTION_JSON))
        report_print_json(report);
    else if (!junit || junit->stream != stdout)
        report_print(report);
    return report->failures == 0 ? EXIT_SUCCESS : EXIT_DIFFERENT;
}
