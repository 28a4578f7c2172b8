/* A library promises no error bound, and may add all of a sum's terms in one chain. So a long sum
 * is halved until each part is short enough for that, and the parts are added in pairs. */
#include "device/work.h"
#include "kernels/conv/part.h"

/* With more, the CPU is quicker than so many small calls. */
enum { MOST_PARTS = 2048 };

int64_t longest_library_sum(dtype type) {
    return type == DTYPE_F64 ? 8192 : 1536;
}

/* What a pass sums over, besides the spatial axes. */
static int64_t summed_items(const conv_problem *problem) {
    return problem->pass == PASS_FORWARD      ? problem->in_channels
           : problem->pass == PASS_INPUT_GRAD ? problem->out_channels
                                              : problem->batch;
}

static int64_t summed_along(const conv_problem *problem, int axis) {
    return problem->pass == PASS_WEIGHT_GRAD ? problem->axis[axis].out : problem->axis[axis].kernel;
}

static int64_t terms_of(const conv_problem *problem) {
    int64_t terms = summed_items(problem);
    for (int axis = 0; axis < AXES; axis++)
        terms = count_mul(terms, summed_along(problem, axis));
    return terms;
}

static range half_of(int64_t count, int half) {
    return range_piece(half, ceil_div(count, 2), count);
}

/* Only a part with one group can be cut along its channels. */
static bool splits_groups(const conv_problem *problem) {
    return problem->pass != PASS_WEIGHT_GRAD && problem->groups > 1 && summed_items(problem) > 1;
}

static void halve_space(conv_part *part, int half) {
    conv_problem *problem = &part->problem;
    int axis = 0;
    while (summed_along(problem, axis) == 1)
        axis++;
    const range piece = half_of(summed_along(problem, axis), half);
    if (problem->pass == PASS_WEIGHT_GRAD)
        conv_part_positions(part, axis, piece);
    else
        conv_part_taps(part, axis, piece);
}

static conv_part half_part(const conv_problem *whole, int half) {
    conv_part part = {.problem = *whole};
    const range items = half_of(summed_items(whole), half);
    if (splits_groups(whole))
        conv_part_groups(&part, half_of(whole->groups, half));
    else if (summed_items(whole) == 1)
        halve_space(&part, half);
    else if (whole->pass == PASS_FORWARD)
        conv_part_in_channels(&part, items);
    else if (whole->pass == PASS_INPUT_GRAD)
        conv_part_out_channels(&part, items);
    else
        conv_part_batch(&part, items);
    return part;
}

/* Has the part write to dense scratch, and gives that. */
static tensor_view write_aside(device_work *work, conv_problem *part, conv_operands *operands,
                               const shape *grid) {
    const tensor_view aside = work_take(work, part->dtype, grid);
    const int64_t *of = aside.strides.of;
    const image_strides strides = {of[0], of[1], {of[2], of[3], of[4]}};
    if (part->pass == PASS_FORWARD)
        part->output = strides, operands->output = aside.values;
    else if (part->pass == PASS_INPUT_GRAD)
        part->input = strides, operands->input = aside.values;
    else
        part->weight = (filter_strides){of[0], of[1], {of[2], of[3], of[4]}},
        operands->weight = aside.values;
    return aside;
}

static void sum_in_halves(device_work *work, const conv_problem *problem,
                          const conv_operands *operands) {
    const size_t before = work->scratch.used;
    if (terms_of(problem) <= longest_library_sum(problem->dtype)) {
        work_convolve_whole(work, problem, operands);
        work->scratch.used = before;
        return;
    }
    conv_part first = half_part(problem, 0), second = half_part(problem, 1);
    conv_operands of_first = conv_part_operands(&first, operands),
                  of_second = conv_part_operands(&second, operands);
    sum_in_halves(work, &first.problem, &of_first);
    if (splits_groups(problem)) {
        sum_in_halves(work, &second.problem, &of_second);
        return;
    }
    element_task sum = {ELEMENT_SUM, .sum = {.scale = {1, 1}}};
    sum.source[0] = sum.target = conv_result_view(problem, operands, &sum.grid);
    sum.source[1] = write_aside(work, &second.problem, &of_second, &sum.grid);
    sum_in_halves(work, &second.problem, &of_second);
    work_compute(work, problem->dtype, sum);
    work->scratch.used = before;
}

void work_convolve(device_work *work, const conv_problem *problem, const conv_operands *operands) {
    const int64_t parts = ceil_div(terms_of(problem), longest_library_sum(problem->dtype));
    const int64_t copies = parts > 1 && splits_groups(problem) ? problem->groups : 1;
    work->unsupported |= count_mul(parts, copies) > MOST_PARTS;
    if (!work->unsupported)
        sum_in_halves(work, problem, operands);
}
