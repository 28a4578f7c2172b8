/* Sizes are rounded as torchvision's Resize and CenterCrop round them, and grey is Pillow's. */
#include "jobs/image_input.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "graph/config.h"
#include "jobs/file_binding.h"
#include "tensor/saturate.h"

enum { PAGES, CHANNELS, HEIGHT, WIDTH, FRAME_RANK };

/* Once the graph has failed, the steps do nothing. */
typedef struct {
    graph *graph;
    const media_file *file;
    input_config config;
    shape declared; /* With -1 for a free size, and for a free rank. */
    bool channels_last;
    int64_t channels; /* That the model needs; 0 if it doesn't say. */
    graph_value *image;
    error *err;
} preparation;

/* `params` are as in a query, and end with an empty pair. */
static void apply(preparation *self, const char *op, graph_value *other, const query_pair *params) {
    graph *into = self->graph;
    graph_value *inputs[] = {self->image, other};
    node_spec spec = {op_find(op, NULL), .inputs = inputs, .input_count = other ? 2 : 1};
    param_sources sources = {.query = params};
    while (params && params[sources.query_count].key)
        sources.query_count++;
    into->failed =
        into->failed || !params_read(&spec.params, &into->memory, spec.op, &sources, self->err);
    graph_value *made = graph_apply(into, &spec, self->err);
    self->image = made ? made : self->image;
}

#define APPLY(self, op, ...) apply(self, op, NULL, (const query_pair[]){__VA_ARGS__, {0}})

static void reshape(preparation *self, shape to) {
    graph_value *made = graph_reshape(self->graph, self->image, &to, self->err);
    self->image = made ? made : self->image;
}

/* A constant that has a number for each channel, or one for all. */
static graph_value *per_channel(preparation *self, const channel_numbers *numbers) {
    graph *into = self->graph;
    const shape of = {FRAME_RANK, {1, numbers->count, 1, 1}};
    graph_value *value = graph_add_value(into, self->image->dtype, &of, self->err);
    void *held = value ? region_take(&into->memory, 1, value_bytes(value), self->err) : NULL;
    if ((into->failed = !held))
        return NULL;
    saturate_values(held, value->dtype, numbers->items, DTYPE_F64, (size_t)numbers->count,
                    &(saturation){0, 1, dtype_range(value->dtype)});
    value->data = held;
    value->literal_bytes = value_bytes(value);
    return value;
}

static bool is_few_channels(int64_t size) {
    return size >= 1 && size <= 4;
}

/* The channels are last only if the declared shape has room for them there, and not first. */
static void find_channels(preparation *self, bool is_stack) {
    const input_config *config = &self->config;
    const shape *of = &self->declared;
    const int first = of->rank - 3 - is_stack;
    int64_t declared = of->rank < 0 ? 0 : 1;
    self->channels_last = of->rank < 0 && self->graph->channels_last;
    if (first >= 0) {
        self->channels_last =
            !is_few_channels(of->dim[first]) && is_few_channels(of->dim[of->rank - 1]);
        declared = max_i64(of->dim[self->channels_last ? of->rank - 1 : first], 0);
    }
    const int numbers = (int)max_i64(config->mean.count, config->std.count);
    self->channels = config->channels == CHANNELS_GREY        ? 1
                     : config->channels != CHANNELS_AS_NEEDED ? 3
                     : numbers > 1                            ? numbers
                                                              : declared;
}

static void resize(preparation *self) {
    const int64_t *asked = self->config.resize, *size = self->image->shape.dim;
    const int64_t shorter = min_i64(size[HEIGHT], size[WIDTH]);
    const shape to =
        asked[1]
            ? (shape){2, {asked[0], asked[1]}}
            : (shape){2, {asked[0] * size[HEIGHT] / shorter, asked[0] * size[WIDTH] / shorter}};
    if (!asked[0] || (to.dim[0] == size[HEIGHT] && to.dim[1] == size[WIDTH]))
        return;
    APPLY(self, "interpolate", {"size", shape_text(&to).text},
          {"mode", self->config.bicubic ? "bicubic" : "bilinear"}, {"antialias", "true"});
    const dtype samples = self->file->dtype;
    if (!self->config.bicubic || dtype_is_float(samples))
        return;
    /* A cubic overshoots at an edge, which whole samples can't. */
    char low[32], high[32];
    snprintf(low, sizeof low, "%.17g", dtype_range(samples).low);
    snprintf(high, sizeof high, "%.17g", dtype_range(samples).high);
    APPLY(self, "clamp", {"min", low}, {"max", high});
}

/* An image that is smaller is padded with zeros. */
static void crop(preparation *self) {
    if (!self->config.crop[0])
        return;
    shape amounts = {0};
    for (int axis = WIDTH; axis >= HEIGHT; axis--) {
        const int64_t more = self->config.crop[axis - HEIGHT] - self->image->shape.dim[axis];
        const int64_t before = more > 0 ? more / 2 : (int64_t)rint((double)more / 2);
        amounts.dim[amounts.rank++] = before;
        amounts.dim[amounts.rank++] = more - before;
    }
    APPLY(self, "pad", {"pad", shape_text(&amounts).text});
}

static void order_channels(preparation *self) {
    shape to = self->image->shape;
    const int64_t given = to.dim[CHANNELS];
    to.dim[CHANNELS] = self->channels ? self->channels : given;
    if (given == 1 && self->channels == 3)
        APPLY(self, "expand", {"size", shape_text(&to).text});
    else if (given != to.dim[CHANNELS] && !self->graph->failed)
        self->graph->failed =
            !FAIL(self->err, ERR_INVALID_SHAPE, NULL,
                  "the model needs an image of %lld channels, but this one has %lld",
                  (long long)self->channels, (long long)given);
    else if (self->config.channels == CHANNELS_BGR)
        APPLY(self, "flip", {"dims", "1"});
}

static double number_for(const channel_numbers *given, int channel, double usual) {
    return given->count == 0 ? usual : given->items[given->count > 1 ? channel : 0];
}

/* (x * scale - mean) / std, in two steps. */
static void normalise(preparation *self, double scale) {
    const channel_numbers *mean = &self->config.mean, *std = &self->config.std;
    const int count = (int)max_i64(max_i64(mean->count, std->count), 1);
    channel_numbers factors = {.count = count}, shifts = {.count = count};
    for (int i = 0; i < count; i++) {
        factors.items[i] = scale / number_for(std, i, 1);
        shifts.items[i] = -number_for(mean, i, 0) / number_for(std, i, 1);
    }
    apply(self, "mul", per_channel(self, &factors), NULL);
    if (mean->count > 0)
        apply(self, "add", per_channel(self, &shifts), NULL);
}

/* Gives it a batch axis, and drops or merges axes until it has the declared rank. */
static void arrange(preparation *self, bool is_stack) {
    if (self->channels_last || is_stack)
        APPLY(self, "permute", {"dims", self->channels_last ? "0,2,3,1" : "1,0,2,3"});
    const shape *of = &self->image->shape;
    const int64_t *dim = of->dim, *declared = self->declared.dim, count = shape_count(of);
    shape to = is_stack ? (shape){5, {1, dim[0], dim[1], dim[2], dim[3]}} : *of;
    if (self->declared.rank == 2 && declared[1] == count)
        to = (shape){2, {1, count}};
    for (; self->declared.rank >= 0 && to.rank > self->declared.rank && to.dim[0] == 1; to.rank--)
        memmove(to.dim, to.dim + 1, (size_t)(to.rank - 1) * sizeof *to.dim);
    reshape(self, to);
}

static void prepare(preparation *self, dtype type) {
    const media_size *size = &self->file->size;
    const bool is_stack = size->pages > 1;
    const int64_t channels = shape_count(&self->image->shape) / media_pixels(size);
    reshape(self, (shape){FRAME_RANK,
                          {is_stack ? channels : 1, is_stack ? size->pages : channels, size->height,
                           size->width}});
    if (is_stack)
        APPLY(self, "permute", {"dims", "1,0,2,3"});
    if (self->channels == 1 && channels == 3)
        apply(self, "conv2d", per_channel(self, &(channel_numbers){3, {0.299, 0.587, 0.114}}),
              NULL);
    resize(self);
    crop(self);
    order_channels(self);
    /* An input of whole numbers takes samples. */
    const double white = dtype_is_float(type) ? 1
                         : type == DTYPE_U8   ? UINT8_MAX
                                              : dtype_white(self->file->dtype);
    normalise(self, self->config.scale != 0 ? self->config.scale
                                            : white / dtype_white(self->file->dtype));
    arrange(self, is_stack);
}

static graph_value *refuse_raw(const bound_tensor *image, error *err) {
    error_set(err, ERR_INVALID_INPUT, NULL,
              "\"%.64s\" came as an image, but the model's config doesn't say how to prepare one. "
              "Store it with -F model=@net.onnx -F config=@config.json, where that is like "
              "{\"inputs\": {\"%.64s\": {\"resize\": 256, \"crop\": 224, \"mean\": [0.485, 0.456, "
              "0.406], "
              "\"std\": [0.229, 0.224, 0.225]}}}; an empty entry only scales to 0..1",
              image->name, image->name);
    error_set_field(err, "inputs.%s", image->name);
    return NULL;
}

graph_value *binding_add_image(binding *self, const bound_tensor *image, dtype type, error *err) {
    const media_file *file = image->tensor->file;
    preparation work = {self->graph, file,
                        .declared = image->declared ? *image->declared : (shape){-1, {0}},
                        .err = err};
    if (!image->name || !config_of_input(self->config, image->name, &work.config))
        return image->declared
                   ? refuse_raw(image, err)
                   : binding_add_file(self, image->tensor, binding_view(self), type, err);
    find_channels(&work, file->size.pages > 1);
    const media_view view = {.with_alpha = work.channels ? work.channels == file->size.channels + 1
                                                         : self->with_alpha};
    const dtype held = type == DTYPE_F64 ? type : DTYPE_F32;
    if (!(work.image = binding_add_file(self, image->tensor, view, held, err)))
        return NULL;
    input_behind(work.image)->is_prepared = true;
    self->graph->channels_last = work.channels_last;
    prepare(&work, type);
    if (!self->graph->failed)
        return type == held ? work.image
                            : graph_convert(self->graph, &convert_op, work.image, type, err);
    error_set_field(err, "inputs.%s", image->name);
    return NULL;
}
