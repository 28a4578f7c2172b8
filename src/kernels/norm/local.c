#include "kernels/norm/local.h"

#include "kernels/kernel_set.h"
#include "kernels/norm/kernel.h"
#include "kernels/tensor/box.h"
#include "kernels/tensor/power.h"
#include "kernels/tensor/row.h"

typedef enum {
    WRITE_OUTPUT,
    WRITE_TERMS, /* What each output's gradient gives, through its sum, to all that it reads. */
    WRITE_GRADIENT
} local_stage;

/* It walks the input in the order of its memory. The terms have the input's strides. */
typedef struct {
    const local_norm_problem *problem;
    local_stage stage;
    const void *input, *grad_output;
    void *result;
    double *terms;
} local_pass;

static bool has_channels_last(const local_norm_problem *of) {
    return of->input.pixel != 1;
}

static double window_sum(const local_norm_problem *of, row centre, int64_t channel, int64_t before,
                         int64_t after, bool squares) {
    double sum = 0;
    for (int64_t i = -min_i64(before, channel); i <= min_i64(after, of->channels - 1 - channel);
         i++)
        sum += row_value(centre, i) * (squares ? row_value(centre, i) : 1);
    return sum;
}

static int64_t offset_of(const plane_strides *of, int64_t item, int64_t channel, int64_t pixel) {
    return item * of->item + channel * of->channel + pixel * of->pixel;
}

static void run_plainly(const local_pass *pass, int64_t item, int64_t channel, int64_t pixel) {
    const local_norm_problem *of = pass->problem;
    const int64_t at = offset_of(&of->input, item, channel, pixel);
    const row centre = {pass->input, of->dtype, at, of->input.channel};
    const double value = row_value(centre, 0);
    const double base =
        of->k + of->alpha * window_sum(of, centre, channel, of->before, of->after, true);
    const double factor = power_of(base, -of->beta);
    double result = value * factor;
    if (pass->stage != WRITE_OUTPUT) {
        const double gradient = scalar_load(pass->grad_output, of->dtype,
                                            offset_of(&of->grad_output, item, channel, pixel));
        if (pass->stage == WRITE_TERMS) {
            pass->terms[at] = gradient * result / base;
            return;
        }
        const row terms = {pass->terms, DTYPE_F64, at, of->input.channel};
        result =
            gradient * factor - 2 * of->alpha * of->beta * value *
                                    window_sum(of, terms, channel, of->after, of->before, false);
    }
    scalar_store(pass->result, of->dtype, offset_of(&of->result, item, channel, pixel), result);
}

static void run_pass(const void *context, const box_run *run) {
    enum { LONGEST_VECTOR_SUM = 1024 };
    const local_pass *pass = context;
    const local_norm_problem *of = pass->problem;
    const bool last = has_channels_last(of);
    const int64_t item = run->at[0], channel = run->at[1 + last], pixel = run->at[2 - last];
    if (pass->stage == WRITE_OUTPUT && !of->reference && of->input.pixel == of->result.pixel &&
        of->before < LONGEST_VECTOR_SUM) {
        const int64_t at = offset_of(&of->input, item, channel, pixel);
        kernels_for(of->dtype)->norm->respond(of, element_at(pass->input, of->dtype, at),
                                              element_at(pass->result, of->dtype, at), channel,
                                              run->count);
        return;
    }
    for (int64_t i = 0; i < run->count; i++)
        run_plainly(pass, item, channel + (last ? i : 0), pixel + (last ? 0 : i));
}

static void walk(team *crew, local_pass pass) {
    const local_norm_problem *of = pass.problem;
    const bool last = has_channels_last(of);
    const box all = box_whole(&(shape){
        3, {of->items, last ? of->pixels : of->channels, last ? of->channels : of->pixels}});
    box_walk(crew, &all, of->before + of->after + 1, run_pass, &pass);
}

void local_norm_run(team *crew, const local_norm_problem *problem, const void *input,
                    void *output) {
    walk(crew, (local_pass){problem, WRITE_OUTPUT, input, .result = output});
}

void local_norm_backward_run(team *crew, const local_norm_problem *problem, const void *input,
                             const void *grad_output, void *grad_input, double *terms) {
    walk(crew, (local_pass){problem, WRITE_TERMS, input, grad_output, grad_input, terms});
    walk(crew, (local_pass){problem, WRITE_GRADIENT, input, grad_output, grad_input, terms});
}
