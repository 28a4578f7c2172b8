#include "convctl/verdict.h"

#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "convctl/error_bound.h"
#include "convctl/process.h"
#include "library/tensor.h"

typedef struct {
    verdict blank; /* All that is known before the values are read. */
    const double *claimed, *exact;
    size_t count;
    dtype least;
    const double *bounds; /* Or NULL, and then `bound` gives them. */
    error_bound bound;
    double least_scale;
} comparison;

static int significant_bits(dtype type) {
    return type == DTYPE_BF16 ? 8 : type == DTYPE_F16 ? 11 : type == DTYPE_F32 ? 24 : 53;
}

/* The most that rounding to the type changes a value by. */
static double rounding(dtype type, double value) {
    double subnormal = type == DTYPE_F16 && value != 0 ? 0x1p-25 : 0;
    return fmax(ldexp(fabs(value), -significant_bits(type)), subnormal);
}

/* Infinite where only one side is finite or NaN. */
static double error_at(const comparison *of, size_t index) {
    double claimed = of->claimed[index], exact = of->exact[index];
    if (claimed == exact || (isnan(claimed) && isnan(exact)))
        return 0;
    return isnan(claimed - exact) ? INFINITY : fabs(claimed - exact);
}

static dtype compute_type(const comparison *of) {
    return of->blank.type == DTYPE_F64 && of->blank.output.dtype == DTYPE_F64 ? DTYPE_F64
                                                                              : of->least;
}

static double allowed_at(const comparison *of, size_t index) {
    const verdict *rule = &of->blank;
    double exact = of->exact[index];
    /* An index that is nearly right is wrong. */
    if (!dtype_is_float(rule->output.dtype) || !isfinite(exact))
        return 0;
    if (!isnan(rule->tolerance))
        return rule->tolerance * rule->magnitude;
    if (!dtype_is_float(rule->type))
        return 0;
    if (of->bounds)
        return of->bounds[index];
    return error_bound_at(&of->bound, index, exact, compute_type(of)) +
           rounding(rule->type, exact) + rounding(rule->output.dtype, exact);
}

static void add_failure(verdict *found, deviation here) {
    shape place = shape_index(&found->output.shape, here.index);
    if (found->failures++ == 0) {
        found->low = found->high = place;
        found->worst = here;
    }
    for (int axis = 0; axis < place.rank; axis++) {
        found->low.dim[axis] = min_i64(found->low.dim[axis], place.dim[axis]);
        found->high.dim[axis] = max_i64(found->high.dim[axis], place.dim[axis]);
    }
    if (here.error / here.allowed > found->worst.error / found->worst.allowed)
        found->worst = here;
}

static verdict measure(const comparison *of) {
    verdict found = of->blank;
    double relative = 0;
    for (size_t i = 0; i < of->count; i++) {
        double gap = error_at(of, i);
        if (gap == 0)
            continue;
        deviation here = {i, gap, of->claimed[i], of->exact[i], allowed_at(of, i)};
        double scale = fmax(error_bound_scale(&of->bound, i, here.exact), of->least_scale);
        relative = fmax(relative, isinf(gap) ? gap : gap / scale);
        if (gap > found.largest.error)
            found.largest = here;
        if (gap > here.allowed)
            add_failure(&found, here);
    }
    if (dtype_is_float(found.output.dtype) && !of->bounds)
        found.bits = fmin(fmax(log2(1 / relative), 0), significant_bits(found.type));
    return found;
}

static comparison begin(tensor_info claim, tensor_info output, const double *exact) {
    comparison of = {.blank = {.output = output,
                               .claimed_shape = claim.shape,
                               .type = claim.dtype == DTYPE_NONE ? DTYPE_F32 : claim.dtype,
                               .tolerance = NAN,
                               .bits = NAN},
                     .exact = exact,
                     .count = (size_t)shape_count(&output.shape),
                     .least = DTYPE_F32};
    for (size_t i = 0; i < of.count; i++)
        if (isfinite(exact[i]))
            of.blank.magnitude = fmax(of.blank.magnitude, fabs(exact[i]));
    return of;
}

/* A 16-bit type rounds each step of a graph. */
static void measure_against_largest(comparison *of) {
    enum { ROUNDINGS = 8 };
    of->least_scale = of->blank.magnitude;
    if (isnan(of->blank.tolerance) && dtype_is_float(of->blank.type))
        of->blank.tolerance = fmax(compute_type(of) == DTYPE_F64 ? 1e-12 : 1e-4,
                                   ROUNDINGS * ldexp(1, -significant_bits(of->blank.type)));
}

verdict verdict_for_job(const invocation *call, const order *job, wire_tensor claim,
                        const convd_tensor *reference, dtype least) {
    wire_tensor exact = wire_tensor_of(reference);
    comparison of = begin((tensor_info){exact.name, claim.dtype, claim.shape},
                          tensor_info_of(reference), tensor_values(&exact, DTYPE_F64));
    of.least = least;
    of.blank.tolerance = option_number(call->line, OPTION_TOLERANCE, 0, NAN);
    if (!verdict_agrees(&of.blank))
        return of.blank;
    claim.name = exact.name;
    of.claimed = tensor_values(&claim, DTYPE_F64);
    bool is_local = error_bound_is_local(job, exact.name);
    if (!is_local)
        measure_against_largest(&of);
    verdict found = measure(&of);
    /* Each step costs jobs, which a result that has already passed doesn't need. */
    if (is_local && found.largest.error > 0 && dtype_is_float(exact.dtype)) {
        of.bound = error_bound_create(job, call->client, found.output);
        found = measure(&of);
    }
    if (found.failures > 0 && isnan(found.tolerance) && error_bound_widen(&of.bound))
        found = measure(&of);
    error_bound_free(&of.bound);
    return found;
}

double *verdict_bounds(convd_client *client, const order *job, const convd_tensor *reference,
                       dtype type) {
    wire_tensor exact = wire_tensor_of(reference);
    tensor_info output = tensor_info_of(reference);
    comparison of = begin((tensor_info){exact.name, type, exact.shape}, output,
                          tensor_values(&exact, DTYPE_F64));
    if (!error_bound_is_local(job, exact.name))
        measure_against_largest(&of);
    of.bound = error_bound_create(job, client, output);
    error_bound_widen(&of.bound);
    double *bounds = zeroed(of.count, sizeof *bounds);
    for (size_t i = 0; i < of.count; i++)
        bounds[i] = allowed_at(&of, i);
    error_bound_free(&of.bound);
    return bounds;
}

verdict verdict_within(const command_line *line, tensor_info claim, const double *claimed,
                       tensor_info output, const double *exact, const double *bounds) {
    comparison of = begin(claim, output, exact);
    of.claimed = claimed;
    of.bounds = bounds;
    of.blank.tolerance = option_number(line, OPTION_TOLERANCE, 0, NAN);
    return verdict_agrees(&of.blank) ? measure(&of) : of.blank;
}
