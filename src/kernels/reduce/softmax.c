#include "kernels/reduce/softmax.h"

#include <math.h>

#include "kernels/kernel_set.h"
#include "kernels/reduce/kernel.h"
#include "kernels/tensor/row.h"

static void run_plainly(const softmax_problem *problem, row line, int64_t length) {
    double largest = -INFINITY, sum = 0;
    for (int64_t i = 0; i < length; i++)
        largest = fmax(largest, row_value(line, i));
    for (int64_t i = 0; i < length; i++)
        sum += exp(row_value(line, i) - largest);
    for (int64_t i = 0; i < length; i++) {
        const double shifted = row_value(line, i) - largest;
        scalar_store(problem->output, problem->dtype, line.start + i * line.stride,
                     problem->logarithm ? shifted - log(sum) : exp(shifted) / sum);
    }
}

static void run_lines(const void *context, const line_group *lines, int worker_slot) {
    (void)worker_slot;
    const softmax_problem *problem = context;
    const dtype type = problem->dtype;
    row line = {problem->input, type, line_start(lines, lines->length), lines->step};
    if (!problem->reference) {
        kernels_for(type)->reductions->softmax(lines, element_at(problem->input, type, line.start),
                                               element_at(problem->output, type, line.start),
                                               problem->logarithm);
        return;
    }
    for (int64_t i = 0; i < lines->count; i++, line.start += line_spacing(lines, lines->length))
        run_plainly(problem, line, lines->length);
}

void softmax_run(team *crew, const softmax_problem *problem) {
    lines_walk(crew, problem->lines, run_lines, problem);
}
