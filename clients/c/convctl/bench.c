/* convctl bench: times a job, end to end and inside the daemon. */
#include <stdlib.h>

#include "base/clock.h"
#include "convctl/order.h"
#include "convctl/process.h"
#include "convctl/terminal.h"

enum { DEFAULT_REPEAT = 10 };

/* Milliseconds. */
typedef struct {
    double best, median, worst;
} spread;

static int compare_times(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static spread spread_of(double *seconds, size_t count) {
    qsort(seconds, count, sizeof *seconds, compare_times);
    double median = (seconds[(count - 1) / 2] + seconds[count / 2]) / 2;
    return (spread){seconds[0] * 1e3, median * 1e3, seconds[count - 1] * 1e3};
}

typedef struct {
    const char *algorithm;
    double flops;
    size_t runs;
    spread total, compute;
} timing;

static void measure(const invocation *call, order *wanted, timing *out) {
    const convd_job *job = order_job(wanted, call->client, true);
    /* The first run connects and warms the daemon's buffers, and doesn't count. */
    double *total = lasting((out->runs + 1) * sizeof *total);
    double *compute = lasting((out->runs + 1) * sizeof *compute);
    for (size_t run = 0; run <= out->runs; run++) {
        convd_result *result;
        double began = clock_now();
        require_success(call->client, convd_run(call->client, wanted->target, job, &result));
        total[run] = clock_now() - began;
        compute[run] = convd_result_compute_seconds(result);
        convd_result_free(result);
    }
    out->total = spread_of(total + 1, out->runs);
    out->compute = spread_of(compute + 1, out->runs);
}

static void print_row(const char *label, spread times, double flops) {
    printf("%-11s %10.3f %10.3f %10.3f %10.1f\n", label, times.best, times.median, times.worst,
           times.best > 0 ? flops / times.best * 1e-6 : 0);
}

static void print_table(const char *target, const timing *found) {
    terminal_print("%s%s%s: %.4g GFLOP, %zu runs\n", target, *found->algorithm ? " by " : "",
                   found->algorithm, found->flops * 1e-9, found->runs);
    printf("%-11s %10s %10s %10s %10s\n", "", "best ms", "median ms", "worst ms", "GFLOP/s");
    print_row("compute", found->compute, found->flops);
    print_row("end to end", found->total, found->flops);
}

static json_t *spread_json(spread times) {
    return json_pack("{sf sf sf}", "best", times.best, "median", times.median, "worst",
                     times.worst);
}

static void print_json(const timing *found) {
    json_t *report = allocated(
        json_pack("{ss* sI sI so so}", "algorithm", *found->algorithm ? found->algorithm : NULL,
                  "flops", (json_int_t)found->flops, "runs", (json_int_t)found->runs, "compute_ms",
                  spread_json(found->compute), "end_to_end_ms", spread_json(found->total)));
    json_dumpf(report, stdout, JSON_COMPACT | JSON_REAL_PRECISION(6));
    putchar('\n');
    json_decref(report);
}

int command_bench(const invocation *call) {
    timing found = {.runs = (size_t)option_integer(call->line, OPTION_REPEAT, 1, DEFAULT_REPEAT)};
    order *wanted = order_for_target(call->words);
    order_set(wanted, "stream", "false");
    const json_t *plan = answer_parse(order_plan(wanted, call->client));
    found.algorithm = member_text(plan, "algorithm");
    found.flops = json_number_value(json_object_get(plan, "flops"));
    measure(call, wanted, &found);
    if (option_text(call->line, OPTION_JSON))
        print_json(&found);
    else
        print_table(wanted->target, &found);
    return EXIT_SUCCESS;
}
