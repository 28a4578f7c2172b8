/* The activations of convolution and pooling: their ranks and layouts. */
#ifndef CONVD_OPS_FAMILY_IMAGE_H
#define CONVD_OPS_FAMILY_IMAGE_H

#include "kernels/tiling.h"
#include "ops/op.h"

extern const param_def layout_param, input_shape_param;

/* A flag for an op that ONNX defines otherwise than PyTorch does. */
#define CONVENTION_PARAM(about_text)                                     \
    {                                                                    \
        .name = "convention", .type = PARAM_WORD, .about = (about_text), \
        .default_json = "\"pytorch\"", .words = convention_words         \
    }
extern const param_word convention_words[];

/* Whether its `layout` param, and so its shapes, have channels last. */
bool step_is_channels_last(const step *self);

/* An axis that the tensor lacks has size 1. */
typedef struct {
    int axes; /* Spatial axes, which are the last of `size`. */
    bool has_batch, has_channels, channels_last;
    int64_t batch, channels, size[AXES];
} image;

static inline int64_t image_pixels(const image *of) {
    return of->size[AXIS_D] * of->size[AXIS_H] * of->size[AXIS_W];
}

/* A shape that came as an input, or as the param that stands in for one. */
typedef struct {
    bool given;
    shape shape;
    const char *section, *name; /* Of its field. */
} named_shape;

named_shape shape_of_input(const step *self, int input);

/* The shape of an input, or else of its stand-in. If both are given, they must agree. */
bool shape_or_stand_in(const step *self, int input, const param_def *stand_in, named_shape *out,
                       error *err);

/* For a backward op: the shape of the forward op's input, from that slot or from `input_shape`. */
bool find_forward_input(const step *self, int slot, named_shape *out, error *err);

#define FAIL_NAMED(err, named, ...)                        \
    (error_set(err, ERR_INVALID_SHAPE, NULL, __VA_ARGS__), \
     error_set_field(err, "%s.%s", (named)->section, (named)->name), false)

/* Takes `axes` spatial axes, with channels or with both channels and batch, in the step's layout.
 * Only the batch may be empty. */
bool image_read(const step *self, const named_shape *given, int axes, image *out, error *err);

shape image_shape(const image *of);

/* [batch, channels, D, H, W], or with channels last. */
shape image_grid(const image *of);

static inline int image_grid_channels(bool channels_last) {
    return channels_last ? 1 + AXES : 1;
}

static inline int image_grid_axis(bool channels_last, int axis) {
    return (channels_last ? 1 : 2) + axis;
}

image_box image_box_of_grid(const box *part, bool channels_last);

static inline image_strides image_whole_strides(const image *of) {
    return image_strides_dense(of->channels, of->size, of->channels_last);
}

/* Counted from the end; 0 if it has none. */
static inline int image_channel_axis(const image *of) {
    return !of->has_channels ? 0 : of->channels_last ? -1 : -1 - of->axes;
}

/* Gives the strides of an image whose tensor has these. From then on, `channels_last` is its order
 * in memory, and no longer that of its shape. If both orders fit, it is `prefers_last`. */
image_strides image_take_strides(image *of, const tensor_strides *strides, bool prefers_last);

/* The same, for an image that is to stay as it is. */
static inline image_strides image_strides_of(image of, const tensor_strides *strides) {
    return image_take_strides(&of, strides, of.channels_last);
}

/* For a backward op whose outputs are the gradients of the inputs after `grad_output`, in turn. */
bool step_set_gradients(step *self, error *err);

/* The same shape, read in the other layout. */
image image_reread(const image *of);

/* Hints to append to a refusal. */
void hint_other_layout(const image *of, error *err);
void hint_sibling_op(const step *self, int rank, error *err);

#endif
