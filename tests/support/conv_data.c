#include "support/conv_data.h"

#include <math.h>
#include <string.h>

#include "kernels/scalar.h"

const case_tensor *conv_case_data(const conv_case *test) {
    return &test->tensors[test->problem.pass == PASS_INPUT_GRAD ? PASS_FORWARD : PASS_INPUT_GRAD];
}

const case_tensor *conv_case_filter(const conv_case *test) {
    return &test->tensors[test->problem.pass == PASS_WEIGHT_GRAD ? PASS_FORWARD : PASS_WEIGHT_GRAD];
}

typedef enum { CENTRED, SIGNS, POSITIVE, BELL, WHOLE, COUNTS, TONE, BASES } base_kind;
typedef enum { PLAIN, SPARSE, MASKED, SILENT, SPIKED, STEP, FILLED, DECADES, CHANGES } change_kind;

typedef struct {
    base_kind base;
    change_kind change;
    bool same_channels;
    double scale, amount; /* Of all the values, and of the change. */
    int64_t most_whole;
    range box[AXES];
    uint64_t seed;
} recipe;

static double place_along(const case_tensor *tensor, const image_point *point, int axis) {
    return ((double)point->at[axis] + 0.5) / (double)tensor->extent.size[axis];
}

static double base_value(const recipe *how, const case_tensor *tensor, const image_point *point,
                         rng *random) {
    double distance = 0;
    for (int axis = 0; axis < AXES; axis++)
        distance += pow(place_along(tensor, point, axis) - 0.5, 2);
    switch (how->base) {
    case SIGNS:
        return one_in(random, 2) ? 0.7 : -0.7;
    case POSITIVE:
        return random_unit(random);
    case BELL:
        return exp(-60 * distance);
    case WHOLE:
        return (double)random_between(random, -how->most_whole, how->most_whole);
    case COUNTS:
        return (double)random_between(random, 0, how->most_whole);
    case TONE:
        return cos((double)(how->seed % 64) * M_PI / 63 * (double)point->at[AXIS_W]) * 0.9;
    default:
        return 2 * random_unit(random) - 1;
    }
}

static double changed(const recipe *how, const case_tensor *tensor, const image_point *point,
                      double value, rng *random) {
    bool inside = true;
    rng of_place = {how->seed};
    for (int axis = 0; axis < AXES; axis++) {
        inside &= how->box[axis].begin <= point->at[axis] && point->at[axis] < how->box[axis].end;
        of_place.state = random_bits(&of_place) + (uint64_t)point->at[axis];
    }
    switch (how->change) {
    case SPARSE:
        return random_unit(random) < pow(0.001, how->amount) ? value : 0;
    case MASKED:
        return random_unit(&of_place) < how->amount ? 0 : value;
    case SILENT:
        return inside == how->seed % 2 ? 0 : value;
    case STEP: /* As large as a guard might just miss. */
        return inside ? value * floor(pow(2000, how->amount) + 1) : value;
    case FILLED:
        return inside ? floor(pow(1e20, how->amount)) : value;
    case DECADES:
        return value * pow(10, 16 * how->amount * (0.5 - place_along(tensor, point, AXIS_W)));
    default:
        return value;
    }
}

static void add_spikes(const case_tensor *tensor, const recipe *how, rng *random) {
    static const double non_finite[] = {NAN, INFINITY, -INFINITY};
    for (int64_t left = random_between(random, 1, 3); left > 0; left--) {
        const int64_t index = random_between(random, 0, conv_extent_values(&tensor->extent) - 1);
        scalar_store(tensor->origin, tensor->dtype, case_tensor_offset(tensor, index),
                     one_in(random, 3) ? non_finite[random_between(random, 0, 2)]
                                       : floor(pow(1e12, how->amount)));
    }
}

static void fill(const case_tensor *tensor, recipe how, rng *random) {
    for (int axis = 0; axis < AXES; axis++) {
        const int64_t size = tensor->extent.size[axis], begin = random_between(random, 0, size / 2);
        how.box[axis] = (range){begin, random_between(random, begin + 1, size)};
    }
    const conv_extent *extent = &tensor->extent;
    const int64_t pixels = conv_extent_values(extent) / extent->items / extent->channels;
    for (int64_t index = 0; index < conv_extent_values(extent); index++) {
        const image_point point = image_point_at(index, extent->channels, extent->size);
        rng own = {how.seed + (uint64_t)(index - (how.same_channels ? point.channel * pixels : 0))};
        own.state = random_bits(&own);
        const double value =
            changed(&how, tensor, &point, base_value(&how, tensor, &point, &own), &own);
        scalar_store(tensor->origin, tensor->dtype, image_point_offset(&tensor->strides, &point),
                     value * how.scale);
    }
    if (how.change == SPIKED)
        add_spikes(tensor, &how, random);
}

static recipe random_recipe(rng *random) {
    return (recipe){.base = one_in(random, 2) ? (base_kind)random_between(random, CENTRED, SIGNS)
                                              : (base_kind)random_between(random, 0, BASES - 1),
                    .change = (change_kind)random_between(random, 0, CHANGES - 1),
                    .same_channels = one_in(random, 6),
                    .scale = 1,
                    .amount = random_unit(random),
                    .most_whole = (int64_t)1 << random_between(random, 0, 10),
                    .seed = random_bits(random)};
}

void conv_case_make_awkward(const conv_case *test, rng *random) {
    recipe data = random_recipe(random), filter = random_recipe(random);
    if (filter.change > SPIKED || one_in(random, 3))
        filter.change = PLAIN;
    /* The promises for whole and for positive values need both to be so. */
    if (data.base == WHOLE || data.base == COUNTS)
        filter.base = one_in(random, 4) ? filter.base : data.base;
    if (data.base == POSITIVE || data.base == BELL)
        filter.base =
            one_in(random, 4) ? filter.base : (base_kind)random_between(random, POSITIVE, BELL);
    if (one_in(random, 10) && data.change < FILLED && filter.change != SPIKED)
        data.scale = pow(10, 60 * random_unit(random) - 36);
    else if (one_in(random, 10)) /* Faint beside a bias. */
        data.scale = 1e-4;
    fill(conv_case_data(test), data, random);
    fill(conv_case_filter(test), filter, random);
}

void conv_case_add_zeros(const conv_case *test, double share, rng *random) {
    const case_tensor *data = conv_case_data(test);
    for (int64_t index = 0; share > 0 && index < conv_extent_values(&data->extent); index++)
        if (random_unit(random) < share)
            scalar_store(data->origin, data->dtype, case_tensor_offset(data, index),
                         index % 2 ? 0.0 : -0.0);
}

static char *value_at(const case_tensor *tensor, int64_t index) {
    return (char *)tensor->origin +
           case_tensor_offset(tensor, index) * (int64_t)dtype_size(tensor->dtype);
}

static int64_t item_values(const case_tensor *tensor) {
    return conv_extent_values(&tensor->extent) / tensor->extent.items;
}

void case_tensor_copy_first_item(const case_tensor *to, const case_tensor *from) {
    for (int64_t index = 0; index < item_values(to); index++)
        memcpy(value_at(to, index), value_at(from, index), dtype_size(to->dtype));
}

bool case_tensor_same_first_item(const case_tensor *a, const case_tensor *b) {
    for (int64_t index = 0; index < item_values(a); index++)
        if (memcmp(value_at(a, index), value_at(b, index), dtype_size(a->dtype)) != 0)
            return false;
    return true;
}
