/* What the ops that only rearrange values share. */
#ifndef CONVD_OPS_FAMILY_SHAPE_OPS_H
#define CONVD_OPS_FAMILY_SHAPE_OPS_H

#include "ops/gradient.h"

#define ANY_TENSOR(shape) \
    { "input", "Any tensor.", .any_dtype = true, .layouts = LAYOUT_ANY, .example = (shape) }

/* An integer of either sign, or a list of them, that the op needs. */
#define REQUIRED_PARAM(param_name, param_type, about_text)                                   \
    {                                                                                        \
        .name = (param_name), .type = (param_type), .about = (about_text), .required = true, \
        .least = -MAX_POSITION                                                               \
    }

#define OPTIONAL_INTEGER(param_name, value, about_text)                     \
    {                                                                       \
        .name = (param_name), .type = PARAM_INTEGER, .about = (about_text), \
        .default_json = #value, .fallback = (value), .least = -MAX_POSITION \
    }

/* Reads a list of distinct axes, each from the end if it is negative, as a bit for each. `order`,
 * unless NULL, gets them in turn. */
bool distinct_axes(const step *self, const param_def *def, int rank, unsigned *bits,
                   axis_order *order, error *err);

/* The sizes before an axis, that axis, and those after it, as three. */
shape shape_around(const shape *of, int axis);

#endif
