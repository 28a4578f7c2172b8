#include "convctl/verdict.h"

#include <math.h>

#include "convctl/error_bound.h"
#include "convctl/process.h"
#include "convctl/terminal.h"
#include "library/tensor.h"
#include "tensor/convert.h"

typedef struct {
    tensor_info output;
    const double *claimed, *exact;
    size_t count;
    dtype type; /* The claim's. JSON without one counts as float32. */
    dtype least;
    double tolerance; /* Of --tolerance, or NaN. */
    double magnitude; /* The reference's largest finite one. */
    error_bound bound;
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

static double allowed_at(const comparison *of, size_t index) {
    double exact = of->exact[index];
    /* An index that is nearly right is wrong. */
    if (!dtype_is_float(of->output.dtype) || !isfinite(exact))
        return 0;
    if (!isnan(of->tolerance))
        return of->tolerance * of->magnitude;
    if (!dtype_is_float(of->type))
        return 0;
    dtype compute = of->type == DTYPE_F64 && of->output.dtype == DTYPE_F64 ? DTYPE_F64 : of->least;
    return error_bound_at(&of->bound, index, exact, compute) + rounding(of->type, exact) +
           rounding(of->output.dtype, exact);
}

typedef struct {
    double value;
    size_t index;
} extreme;

static void keep_greater(extreme *greatest, double value, size_t index) {
    if (value > greatest->value)
        *greatest = (extreme){value, index};
}

typedef struct {
    size_t failures;
    extreme error, excess, relative; /* As it is, over what is allowed, and over its scale. */
} findings;

static findings measure(const comparison *of) {
    findings found = {0};
    for (size_t i = 0; i < of->count; i++) {
        double gap = error_at(of, i);
        if (gap == 0)
            continue;
        double allowed = allowed_at(of, i), scale = error_bound_scale(&of->bound, i, of->exact[i]);
        keep_greater(&found.error, gap, i);
        keep_greater(&found.relative, isinf(gap) ? gap : gap / scale, i);
        if (gap > allowed) {
            found.failures++;
            keep_greater(&found.excess, gap / allowed, i);
        }
    }
    return found;
}

static const char *place_text(const comparison *of, size_t index) {
    shape place = shape_index(&of->output.shape, index);
    int digits = of->type == DTYPE_F64 ? 17 : 9;
    return lasting_text("%s, where %.*g should be %.*g", shape_text(&place).text, digits,
                        of->claimed[index], digits, of->exact[index]);
}

static void print_findings(const comparison *of, findings found) {
    terminal_print("%s: %s: ", of->output.name, found.failures > 0 ? "DIFFERENT" : "ok");
    if (found.error.value == 0)
        puts("every value is the same");
    else
        printf("the largest error is %.3g at %s\n", found.error.value,
               place_text(of, found.error.index));
    bool is_float = dtype_is_float(of->output.dtype), is_local = isnan(of->tolerance);
    if (is_float && !is_local && found.error.value > 0)
        printf("  that is %.3g of the largest magnitude, %.3g; the tolerance is %.3g\n",
               found.error.value / of->magnitude, of->magnitude, of->tolerance);
    printf("  %zu of %zu elements fail", found.failures, of->count);
    if (is_float && is_local && found.failures > 0)
        printf("; the worst is at %s, within %.3g", place_text(of, found.excess.index),
               allowed_at(of, found.excess.index));
    putchar('\n');
    if (is_float)
        printf("  the result is good to %.1f bits\n",
               fmin(fmax(log2(1 / found.relative.value), 0), significant_bits(of->type)));
}

static double largest_finite(const double *values, size_t count) {
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        if (isfinite(values[i]))
            largest = fmax(largest, fabs(values[i]));
    return largest;
}

bool verdict_print(const invocation *call, const order *job, wire_tensor claim,
                   const convd_tensor *reference, dtype least) {
    wire_tensor exact = wire_tensor_of(reference);
    claim.name = exact.name;
    if (!shape_equal(&claim.shape, &exact.shape)) {
        terminal_print("%s: DIFFERENT: the shape is %s, but should be %s\n", exact.name,
                       shape_text(&claim.shape).text, shape_text(&exact.shape).text);
        return false;
    }
    comparison of = {.output = tensor_info_of(reference),
                     .claimed = tensor_values(&claim, DTYPE_F64),
                     .exact = tensor_values(&exact, DTYPE_F64),
                     .count = convd_tensor_count(reference),
                     .type = claim.dtype == DTYPE_NONE ? DTYPE_F32 : claim.dtype,
                     .least = least,
                     .tolerance = option_number(call->line, OPTION_TOLERANCE, 0, NAN)};
    of.magnitude = largest_finite(of.exact, of.count);
    findings found = measure(&of);
    /* Each step costs jobs, which a result that has already passed doesn't need. */
    if (found.error.value > 0 && dtype_is_float(exact.dtype)) {
        of.bound = error_bound_create(job, call->client, of.output);
        found = measure(&of);
    }
    if (found.failures > 0 && isnan(of.tolerance) && error_bound_widen(&of.bound))
        found = measure(&of);
    print_findings(&of, found);
    error_bound_free(&of.bound);
    return found.failures == 0;
}
