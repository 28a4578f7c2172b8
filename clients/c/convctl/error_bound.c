#include "convctl/error_bound.h"

#include <float.h>
#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "convctl/window_bound.h"

/* The inputs whose values an output sums, as data * filter + addend. */
typedef struct {
    const char *op, *output; /* Patterns. */
    const char *data, *filter, *addend;
} summation;

static const summation summations[] = {
    {"conv*", "output", "input", "weight", "bias"},
    {"conv*", "grad_input", "grad_output", "weight", NULL},
    {"conv*", "grad_weight", "input", "grad_output", NULL},
    {"conv*", "grad_bias", "grad_output", NULL, NULL},
    {"*avg_pool?d", "*", "input", NULL, NULL},
    {"gaussian_filter?d", "*", "input", NULL, NULL},
    {"gaussian_filter?d_backward", "*", "grad_output", NULL, NULL},
    {"*pool?d_backward", "*", "grad_output", NULL, NULL},
    {"pad_backward", "*", "grad_output", NULL, NULL},
    {"col2im", "*", "input", NULL, NULL},
    {"gemm", "*", "a", "b", "c"},
    {"matmul", "*", "input", "other", NULL},
    {"add", "*", "input", NULL, "other"},
    {"sub", "*", "input", NULL, "other"},
    {"sum", "*", "input", NULL, NULL},
    {"mean", "*", "input", NULL, NULL},
};

/* These select, copy or scale, so nothing cancels. */
static const char *const sumless_ops =
    "@(*@(max|min|median)_pool?d*|max_unpool?d|pad|im2col|reshape|cat|permute|pixel_*shuffle|"
    "flatten|?(un)squeeze|transpose|flip|slice|narrow|?(index_)select|expand|tile|gather|where|"
    "amax|amin|topk|maximum|minimum|relu6|hardtanh|floor|ceil|"
    "?(leaky_|p)relu?(_backward)|clamp|abs|neg|mul|div|reciprocal|sqrt|exp|sigmoid|softmax)";

static const summation *find_summation(const char *op, const char *output) {
    for (const summation *row = summations; row < summations + COUNT_OF(summations); row++)
        if (fnmatch(row->op, op, 0) == 0 && fnmatch(row->output, output, 0) == 0)
            return row;
    return NULL;
}

bool error_bound_is_local(const order *job, const char *output) {
    return job->is_op && (find_summation(job->target, output) ||
                          fnmatch(sumless_ops, job->target, FNM_EXTMATCH) == 0);
}

static double element(const double *array, size_t index) {
    return array ? array[index] : 0;
}

/* The two parts run apart, because a param such as `alpha` may give them opposite signs. */
static double *run_part(const error_bound *bound, operand kept, operand silenced) {
    operand inputs[] = {kept, bound->filter, operand_zeros(silenced)};
    double *magnitudes = output_magnitudes(&bound->of, inputs, COUNT_OF(inputs));
    free(inputs[2].values);
    return magnitudes;
}

/* Adds the products of `kept` with the subnormal values of `thinned`, if it has any. */
static void add_subnormals(error_bound *bound, operand thinned, operand kept) {
    operand inputs[] = {operand_zeros(thinned), kept, operand_zeros(bound->addend)};
    bool any = false;
    for (size_t i = 0; i < thinned.count; i++) {
        inputs[0].values[i] = thinned.values[i] < FLT_MIN ? thinned.values[i] : 0;
        any |= inputs[0].values[i] > 0;
    }
    if (any) {
        double *sums = output_magnitudes(&bound->of, inputs, COUNT_OF(inputs));
        for (size_t i = 0, count = (size_t)shape_count(&bound->of.output.shape); i < count; i++)
            sums[i] += element(bound->subnormals, i);
        free(bound->subnormals);
        bound->subnormals = sums;
    }
    free(inputs[0].values);
    free(inputs[2].values);
}

error_bound error_bound_create(const order *job, convd_client *client, tensor_info output) {
    const summation *row = find_summation(job->target, output.name);
    if (!row)
        return (error_bound){0};
    bool is_convolution = strcmp(row->op, "conv*") == 0 && row->filter;
    error_bound bound = {.of = {job, client, is_convolution ? "direct" : "auto", output},
                         .data = operand_magnitudes(job, client, row->data),
                         .filter = operand_magnitudes(job, client, row->filter),
                         .addend = operand_magnitudes(job, client, row->addend)};
    bound.sums = run_part(&bound, bound.data, bound.addend);
    if (bound.addend.name)
        bound.addends = run_part(&bound, bound.addend, bound.data);
    if (is_convolution) {
        bound.terms = window_terms(&bound.of, bound.filter);
        add_subnormals(&bound, bound.data, bound.filter);
        add_subnormals(&bound, bound.filter, bound.data);
    }
    return bound;
}

void error_bound_free(error_bound *bound) {
    double *arrays[] = {bound->data.values, bound->filter.values, bound->addend.values, bound->sums,
                        bound->addends,     bound->windows,       bound->subnormals};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
}

bool error_bound_widen(error_bound *bound) {
    if (bound->terms == 0 || bound->windows)
        return false;
    bound->windows = window_bound(&bound->of, bound->data, bound->filter, bound->addend);
    return true;
}

double error_bound_scale(const error_bound *bound, size_t index, double exact) {
    return fmax(element(bound->sums, index) + element(bound->addends, index), fabs(exact));
}

typedef struct {
    double share, unit_roundoff, least_normal;
} precision;

static double convolution_bound(const error_bound *bound, size_t index, precision of) {
    double sum = bound->sums[index];
    double allowed = of.share * fmax(sum, element(bound->windows, index));
    if (!bound->data.has_negative && !bound->filter.has_negative)
        allowed = fmin(allowed, 10 * of.share * sum);
    /* Whole numbers must at least round to the right one. */
    if (!bound->data.has_fraction && !bound->filter.has_fraction && sum * of.unit_roundoff < 1)
        allowed = fmin(allowed, nextafter(0.5, 0));
    /* A kernel that starts from the bias rounds it again with each product. */
    double bias_share = fmin(of.share, ((double)bound->terms + 1) * of.unit_roundoff);
    return allowed + bias_share * element(bound->addends, index);
}

double error_bound_at(const error_bound *bound, size_t index, double exact, dtype compute) {
    precision of = compute == DTYPE_F64 ? (precision){1e-12, DBL_EPSILON / 2, DBL_MIN}
                                        : (precision){1e-4, FLT_EPSILON / 2, FLT_MIN};
    double scale = error_bound_scale(bound, index, exact);
    if (bound->terms == 0)
        return of.share * scale + (scale > 0 ? of.least_normal : 0);
    /* A product that is subnormal, or has a subnormal factor, may count as zero. */
    double flushed = of.least_normal * (double)bound->terms;
    if (compute != DTYPE_F64)
        flushed += element(bound->subnormals, index);
    return convolution_bound(bound, index, of) + (scale > 0 ? flushed : 0);
}
