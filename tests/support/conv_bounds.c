#include "support/conv_bounds.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "kernels/scalar.h"
#include "support/conv_data.h"

enum { PADDING = -1 };

/* Along one axis, the positions of the data and of the filter that are multiplied for a result. */
typedef struct {
    int64_t count;
    struct {
        int64_t data, filter;
    } * at;
} axis_terms;

static void list_terms(axis_terms *terms, conv_pass pass, const window_axis *axis, int64_t result) {
    terms->count = 0;
    for (int64_t i = 0; i < (pass == PASS_WEIGHT_GRAD ? axis->out : axis->kernel); i++) {
        int64_t data = pass == PASS_FORWARD
                           ? result * axis->stride + i * axis->dilation - axis->pad
                           : i * axis->stride + result * axis->dilation - axis->pad;
        if (pass == PASS_INPUT_GRAD) {
            data = result + axis->pad - i * axis->dilation;
            if (data < 0 || data % axis->stride != 0 || data / axis->stride >= axis->out)
                continue;
            data /= axis->stride;
        } else if (data < 0 || data >= axis->in) {
            data = PADDING;
        }
        terms->at[terms->count].data = data;
        terms->at[terms->count++].filter = i;
    }
}

/* A tensor from one result's first term, with the step of the sum over channels or items. */
typedef struct {
    const case_tensor *tensor;
    int64_t first, step;
} operand;

static double term(operand of, int64_t index) {
    return scalar_load(of.tensor->origin, of.tensor->dtype, of.first + index * of.step);
}

/* A result's products. `live` is not zero where the filter's position is part of a window. */
typedef struct {
    operand data, filter, live;
    int64_t count;
} window_sum;

typedef struct {
    double sum, magnitudes, peak;
    int64_t products;
} window_totals;

static void add_tap(window_totals *totals, const window_sum *of, bool padding) {
    for (int64_t i = 0; i < of->count; i++) {
        const double value = padding ? 0 : term(of->data, i), product = value * term(of->filter, i);
        totals->sum += product;
        totals->magnitudes += fabs(product);
        if (fabs(value) > totals->peak && term(of->live, i) != 0)
            totals->peak = fabs(value);
    }
    totals->products += of->count;
}

static window_totals sum_window(const axis_terms terms[AXES], const window_sum *first) {
    window_totals totals = {0};
    const image_strides *in = &first->data.tensor->strides, *of = &first->filter.tensor->strides;
    const axis_terms *d = &terms[AXIS_D], *h = &terms[AXIS_H], *w = &terms[AXIS_W];
    for (int64_t z = 0; z < d->count; z++) {
        for (int64_t y = 0; y < h->count; y++) {
            for (int64_t x = 0; x < w->count; x++) {
                window_sum tap = *first;
                const int64_t at =
                    image_offset(of, 0, 0, d->at[z].filter, h->at[y].filter, w->at[x].filter);
                tap.data.first +=
                    image_offset(in, 0, 0, d->at[z].data, h->at[y].data, w->at[x].data);
                tap.filter.first += at;
                tap.live.first += at;
                add_tap(&totals, &tap,
                        d->at[z].data == PADDING || h->at[y].data == PADDING ||
                            w->at[x].data == PADDING);
            }
        }
    }
    return totals;
}

/* What is known of the filter, for each of the result's channels or items that has its own. */
typedef struct {
    case_tensor live;
    double *norms;
} filter_facts;

static window_sum first_terms(const conv_case *test, const case_tensor *live,
                              const image_point *at) {
    const conv_problem *problem = &test->problem;
    const case_tensor *data = conv_case_data(test), *filter = conv_case_filter(test);
    const image_strides *in = &data->strides, *of = &filter->strides;
    const int64_t ins = problem->in_channels, outs = problem->out_channels;
    const int64_t first_out = at->channel / ins * outs;
    window_sum sum;
    if (problem->pass == PASS_FORWARD)
        sum = (window_sum){
            {data, at->item * in->batch + at->channel / outs * ins * in->channel, in->channel},
            {filter, at->channel * of->batch, of->channel},
            .count = ins};
    else if (problem->pass == PASS_INPUT_GRAD)
        sum = (window_sum){
            {data, at->item * in->batch + first_out * in->channel, in->channel},
            {filter, first_out * of->batch + at->channel % ins * of->channel, of->batch},
            .count = outs};
    else
        sum = (window_sum){{data, (at->item / outs * ins + at->channel) * in->channel, in->batch},
                           {filter, at->item * of->channel, of->batch},
                           .count = problem->batch};
    sum.live = sum.filter;
    sum.live.tensor = live;
    return sum;
}

/* The filter that one of its values belongs to, and the first of the channels that can keep its
 * position live: a filter's own or, in an output's gradient, its group's. */
static int64_t filter_of(const conv_problem *problem, image_point *point) {
    const int64_t group = point->item / problem->out_channels, item = point->item,
                  channel = point->channel;
    if (problem->pass == PASS_INPUT_GRAD) {
        point->item = group * problem->out_channels;
        return group * problem->in_channels + channel;
    }
    point->channel =
        problem->pass == PASS_FORWARD ? 0 : channel / problem->out_channels * problem->out_channels;
    return problem->pass == PASS_FORWARD ? item : channel;
}

static filter_facts filter_facts_of(const conv_case *test) {
    const conv_problem *problem = &test->problem;
    const case_tensor *filter = conv_case_filter(test);
    const conv_extent *extent = &filter->extent;
    filter_facts facts = {
        case_tensor_create(problem, (conv_pass)(filter - test->tensors), false),
        calloc((size_t)(problem->groups * (problem->in_channels + problem->out_channels)),
               sizeof(double))};
    memset(facts.live.memory.data, 0, facts.live.memory.bytes);
    for (int spreading = 0; spreading < 2; spreading++) {
        for (int64_t index = 0; index < conv_extent_values(extent); index++) {
            image_point point = image_point_at(index, extent->channels, extent->size);
            const int64_t own = image_point_offset(&filter->strides, &point),
                          of = filter_of(problem, &point);
            const int64_t first = image_point_offset(&filter->strides, &point);
            const double size = fabs(scalar_load(filter->origin, filter->dtype, own));
            facts.norms[of] += spreading ? 0 : size;
            if (spreading)
                scalar_store(facts.live.origin, filter->dtype, own,
                             scalar_load(facts.live.origin, filter->dtype, first));
            else if (size != 0)
                scalar_store(facts.live.origin, filter->dtype, first, 1);
        }
    }
    return facts;
}

typedef struct {
    bool whole, positive;
} tensor_facts;

static tensor_facts facts_of(const case_tensor *tensor) {
    tensor_facts facts = {true, true};
    for (int64_t index = 0; index < conv_extent_values(&tensor->extent); index++) {
        const double value =
            scalar_load(tensor->origin, tensor->dtype, case_tensor_offset(tensor, index));
        facts.whole &= value == floor(value);
        facts.positive &= !(value < 0);
    }
    return facts;
}

static double allowed_error(const conv_case *test, const window_totals *totals, tensor_facts both,
                            double norm) {
    const bool wide = test->problem.dtype == DTYPE_F64;
    const double share = wide ? 1e-12 : 1e-4;
    if (both.whole && totals->magnitudes < (wide ? 0x1p53 : 0x1p24))
        return 0;
    double allowed = share * totals->peak * norm;
    if (both.positive)
        allowed = fmin(allowed, 10 * share * totals->magnitudes);
    /* Each value or product that is subnormal may be lost. */
    const double lost = (double)totals->products * (1 + totals->peak) + norm;
    return allowed + (wide || totals->magnitudes == 0 ? 0 : 2 * FLT_MIN * lost);
}

static void apply_epilogue(const conv_case *test, const image_point *point, double *expected,
                           double *allowed) {
    const epilogue *after = &test->epilogue;
    const dtype type = test->problem.dtype;
    const int64_t offset = image_point_offset(&test->tensors[test->problem.pass].strides, point);
    const double bias = after->bias ? scalar_load(after->bias, type, point->channel) : 0;
    const double addend = after->addend ? scalar_load(after->addend, type, offset) : 0;
    const double rounding =
        type == DTYPE_F64 ? 2 * DBL_EPSILON : FLT_EPSILON; /* Ours counts too. */
    const double size = fabs(*expected) + fabs(bias) + fabs(addend);
    if ((bias != 0 || addend != 0) && (*allowed > 0 || size >= 1 / rounding))
        *allowed += rounding * size;
    *expected += bias + addend;
    if (after->clamps && !isnan(*expected))
        *expected = fmin(fmax(*expected, after->low), after->high);
}

conv_bounds conv_bounds_of(const conv_case *test) {
    const conv_problem *problem = &test->problem;
    const conv_extent extent = conv_result_extent(problem);
    const size_t count = (size_t)conv_extent_values(&extent);
    conv_bounds bounds = {calloc(count, sizeof(double)), calloc(count, sizeof(double))};
    const tensor_facts data = facts_of(conv_case_data(test)),
                       filter = facts_of(conv_case_filter(test));
    const tensor_facts both = {data.whole && filter.whole, data.positive && filter.positive};
    filter_facts filters = filter_facts_of(test);
    axis_terms terms[AXES];
    for (int axis = 0; axis < AXES; axis++)
        terms[axis].at = calloc((size_t)(problem->axis[axis].out + problem->axis[axis].kernel),
                                sizeof *terms->at);
    for (size_t index = 0; index < count; index++) {
        const image_point point = image_point_at((int64_t)index, extent.channels, extent.size);
        for (int axis = 0; axis < AXES; axis++)
            list_terms(&terms[axis], problem->pass, &problem->axis[axis], point.at[axis]);
        const window_sum first = first_terms(test, &filters.live, &point);
        const window_totals totals = sum_window(terms, &first);
        const int64_t own = problem->pass == PASS_WEIGHT_GRAD ? point.item : point.channel;
        bounds.expected[index] = totals.sum;
        bounds.allowed[index] = allowed_error(test, &totals, both, filters.norms[own]);
        apply_epilogue(test, &point, &bounds.expected[index], &bounds.allowed[index]);
    }
    for (int axis = 0; axis < AXES; axis++)
        free(terms[axis].at);
    guarded_free(&filters.live.memory);
    free(filters.norms);
    return bounds;
}

void conv_bounds_free(conv_bounds *bounds) {
    free(bounds->expected);
    free(bounds->allowed);
}

double conv_bounds_excess(const conv_bounds *bounds, const case_tensor *result) {
    double worst = 0;
    for (int64_t index = 0; index < conv_extent_values(&result->extent); index++) {
        const double got =
            scalar_load(result->origin, result->dtype, case_tensor_offset(result, index));
        const double want = bounds->expected[index];
        if (got == want || (isnan(got) && isnan(want)))
            continue;
        const double excess =
            isfinite(got - want) ? fabs(got - want) / bounds->allowed[index] : INFINITY;
        if (excess > 1 && worst <= 1)
            printf("value %lld is %.9g, not %.9g within %.3g\n", (long long)index, got, want,
                   bounds->allowed[index]);
        worst = fmax(worst, excess);
    }
    return worst;
}
