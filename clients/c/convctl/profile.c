/* A job's steps and their times, as a table. */
#include "convctl/profile.h"

#include "convctl/process.h"
#include "convctl/terminal.h"

static const char *ops_of(const json_t *step) {
    const char *ops = member_text(step, "op");
    size_t index;
    const json_t *fused;
    json_array_foreach(json_object_get(step, "fused"), index, fused) {
        ops = lasting_text("%s+%s", ops, json_is_string(fused) ? json_string_value(fused) : "");
    }
    return ops;
}

static double number_of(const json_t *step, const char *key) {
    return json_number_value(json_object_get(step, key));
}

static double ratio(double part, double whole) {
    return whole > 0 ? part / whole : 0;
}

static void print_table(const json_t *steps) {
    double total = 0, flops = 0;
    size_t index;
    const json_t *step;
    json_array_foreach(steps, index, step) {
        total += number_of(step, "ms");
        flops += number_of(step, "flops");
    }
    printf("%9s %6s %8s  %-24s %-20s %-18s %s\n", "MS", "SHARE", "GFLOP/S", "OP", "KERNEL", "SHAPE",
           "NAME");
    json_array_foreach(steps, index, step) {
        const double ms = number_of(step, "ms");
        shape of = {0};
        shape_from_json(json_object_get(step, "shape"), &of);
        terminal_print("%9.3f %5.1f%% %8.1f  %-24s %-20s %-18s %s\n", ms, 100 * ratio(ms, total),
                       ratio(number_of(step, "flops"), ms * 1e6), ops_of(step),
                       member_text(step, "kernel"), shape_text(&of).text,
                       member_text(step, "name"));
    }
    printf("%9.3f %5.1f%% %8.1f  total\n", total, 100.0, ratio(flops, total * 1e6));
}

void profile_print(const invocation *call, order *wanted) {
    json_object_del(wanted->pairs, "top");
    order_set(wanted, "profile", "true");
    const convd_job *job = order_job(wanted, call->client, true);
    convd_result *result;
    require_success(call->client, convd_run(call->client, wanted->target, job, &result));
    const char *text = convd_result_profile(result);
    json_t *steps = json_loads(text ? text : "", 0, NULL);
    convd_result_free(result);
    if (!steps)
        fail("the daemon's answer has no profile");
    if (option_text(call->line, OPTION_JSON)) {
        json_print(steps);
        return;
    }
    print_table(steps);
    json_decref(steps);
}
