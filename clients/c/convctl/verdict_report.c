/* A verdict as text and as JSON. */
#include <math.h>

#include "convctl/process.h"
#include "convctl/terminal.h"
#include "convctl/verdict.h"

static const char *place_text(const verdict *of, deviation at) {
    shape place = shape_index(&of->output.shape, at.index);
    int digits = of->type == DTYPE_F64 ? 17 : 9;
    return lasting_text("%s, where %.*g should be %.*g", shape_text(&place).text, digits,
                        at.claimed, digits, at.exact);
}

static const char *failures_text(const verdict *of, bool with_worst) {
    const char *count = lasting_text("%zu of %zu elements fail", of->failures,
                                     (size_t)shape_count(&of->output.shape));
    return with_worst ? lasting_text("%s; the worst is at %s, within %.3g", count,
                                     place_text(of, of->worst), of->worst.allowed)
                      : count;
}

const char *verdict_fault(const verdict *of) {
    if (of->failures > 0)
        return failures_text(of, true);
    return lasting_text("the shape is %s, but should be %s", shape_text(&of->claimed_shape).text,
                        shape_text(&of->output.shape).text);
}

void verdict_print(const verdict *of) {
    terminal_print("%s: %s: ", of->output.name, verdict_agrees(of) ? "ok" : "DIFFERENT");
    if (!shape_equal(&of->claimed_shape, &of->output.shape)) {
        puts(verdict_fault(of));
        return;
    }
    double largest = of->largest.error;
    if (largest == 0)
        puts("every value is the same");
    else
        printf("the largest error is %.3g at %s\n", largest, place_text(of, of->largest));
    bool is_float = dtype_is_float(of->output.dtype), is_local = isnan(of->tolerance);
    if (is_float && !is_local && largest > 0)
        printf("  that is %.3g of the largest magnitude, %.3g; the tolerance is %.3g\n",
               largest / of->magnitude, of->magnitude, of->tolerance);
    printf("  %s\n", failures_text(of, is_float && is_local && of->failures > 0));
    if (!isnan(of->bits))
        printf("  the result is good to %.1f bits\n", of->bits);
}

static json_t *number_json(double value) {
    if (isfinite(value))
        return json_real(value);
    return json_string(isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
}

static json_t *deviation_json(const verdict *of, deviation at) {
    shape place = shape_index(&of->output.shape, at.index);
    return allocated(json_pack("{so so so so so}", "index", shape_json(&place), "error",
                               number_json(at.error), "value", number_json(at.claimed), "expected",
                               number_json(at.exact), "allowed", number_json(at.allowed)));
}

json_t *verdict_json(const verdict *of) {
    if (!shape_equal(&of->claimed_shape, &of->output.shape))
        return allocated(json_pack("{sb so so}", "ok", false, "shape",
                                   shape_json(&of->claimed_shape), "expected_shape",
                                   shape_json(&of->output.shape)));
    return allocated(json_pack("{sb so sI sI so* so* so* so*}", "ok", verdict_agrees(of), "shape",
                               shape_json(&of->output.shape), "elements",
                               (json_int_t)shape_count(&of->output.shape), "failures",
                               (json_int_t)of->failures, "tolerance", json_real(of->tolerance),
                               "bits", json_real(of->bits), "largest",
                               of->largest.error > 0 ? deviation_json(of, of->largest) : NULL,
                               "worst", of->failures > 0 ? deviation_json(of, of->worst) : NULL));
}
