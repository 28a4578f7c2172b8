/* The kinds of data that a case may have. */
#include <math.h>
#include <string.h>

#include "convctl/cases/draft.h"
#include "convctl/process.h"
#include "tensor/convert.h"

static bool is_kind(const draft *self, const char *kind) {
    return strcmp(self->data, kind) == 0;
}

static double draw_value(const draft *self, const draft_input *input) {
    static const double nonfinite[] = {NAN, INFINITY, -INFINITY};
    double value = ldexp((double)(random_next(self->random) >> 11), -52) - 1;
    if (is_kind(self, "ties"))
        return (double)(draft_below(self, 5) - 2);
    if (is_kind(self, "positive"))
        return fabs(value);
    if (!input->is_data)
        return value;
    if (is_kind(self, "negative"))
        return -fabs(value);
    if (is_kind(self, "nonfinite") && draft_below(self, 32) == 0)
        return nonfinite[draft_below(self, 3)];
    /* Half zeros, as after a ReLU, and the rest over a span that float16 can still sum. */
    if (is_kind(self, "wide"))
        return draft_below(self, 2) ? ldexp(value, (int)draft_below(self, 14) - 7) : 0;
    return value;
}

void *draft_values(const draft *self, const draft_input *input) {
    size_t count = (size_t)shape_count(&input->info.shape), size = dtype_size(input->info.dtype);
    size_t fixed = json_array_size(input->fixed);
    char *values = zeroed(count, size);
    for (size_t i = 0; i < count; i++) {
        double value = fixed ? json_number_value(json_array_get(input->fixed, i % fixed))
                             : draw_value(self, input);
        if (input->is_positive && !fixed)
            value = value == 0 ? 1 : fabs(value);
        convert_values(values + i * size, input->info.dtype, &value, DTYPE_F64, 1);
    }
    return values;
}
