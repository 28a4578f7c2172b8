/* A matrix as lines of numbers with commas between them. A vector is one column. */
#include <math.h>

#include "codec/media/writers.h"
#include "codec/number.h"
#include "tensor/convert.h"

enum { BAND_VALUES = 32 << 10, LONGEST_FLOAT = 17, LONGEST_DOUBLE = 25 };

static int64_t columns_of(const shape *of) {
    return of->rank < 2 ? 1 : of->dim[of->rank - 1];
}

bool csv_plan(media_writer *self, error *err) {
    const shape *of = &self->tensors->shape;
    for (int axis = 0; axis < of->rank - 2; axis++)
        if (of->dim[axis] != 1)
            return refuse_shape(self, "a matrix or a vector", err);
    self->band_length = clamp_i64(shape_count(of), 1, BAND_VALUES);
    self->bands = ceil_div(shape_count(of), self->band_length);
    const size_t longest = dtype_size(self->tensors->dtype) > 4 ? LONGEST_DOUBLE : LONGEST_FLOAT;
    self->band_bytes = (size_t)self->band_length * longest + NUMBER_ROOM;
    return true;
}

static char *write_value(char *text, const char *value, dtype type) {
    const double number = value_at(value, type, 0);
    if (!isfinite(number))
        return stpcpy(text, isnan(number) ? "nan" : number < 0 ? "-inf" : "inf");
    return type == DTYPE_BOOL ? number_write_u64(text, number != 0)
                              : number_write_value(text, value, type);
}

static size_t write_band(media_run *run, int64_t band, char *target, int worker_slot) {
    (void)worker_slot;
    const tensor_info *tensor = run->plan->tensors;
    const int64_t first = band * run->plan->band_length, columns = columns_of(&tensor->shape);
    const int64_t end = min_i64(first + run->plan->band_length, shape_count(&tensor->shape));
    const char *values = run->values->tensors[0];
    char *text = target;
    for (int64_t i = first; i < end; i++) {
        text = write_value(text, values + (size_t)i * dtype_size(tensor->dtype), tensor->dtype);
        *text++ = (i + 1) % columns == 0 ? '\n' : ',';
    }
    return (size_t)(text - target);
}

bool csv_encode(media_run *run, error *err) {
    return write_bands(run, write_band, err);
}
