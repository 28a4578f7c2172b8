#include "graph/config.h"

#include <inttypes.h>
#include <string.h>

#include "base/arith.h"
#include "base/text.h"

static const char *const config_keys[] = {"inputs", "outputs", NULL};
static const char *const input_keys[] = {"channels", "resize", "interpolation", "crop",
                                         "scale",    "mean",   "std",           NULL};
static const char *const output_keys[] = {"softmax", "labels", NULL};

/* Null is as good as absent. */
static const json_t *member_of(const json_t *object, const char *key) {
    const json_t *found = json_object_get(object, key);
    return json_is_null(found) ? NULL : found;
}

static int index_among(const char *word, const char *const *known) {
    for (int i = 0; word && known[i]; i++)
        if (strcmp(word, known[i]) == 0)
            return i;
    return -1;
}

static bool expect(const char *key, const char *what, error *err) {
    return FAIL(err, ERR_INVALID_INPUT, key, "%s must be %s", key, what);
}

static bool check_keys(const json_t *object, const char *const *known, error *err) {
    if (!json_is_object(object))
        return FAIL(err, ERR_INVALID_INPUT, NULL, "an entry must be an object, such as {}");
    const char *key;
    const json_t *member;
    json_object_foreach((json_t *)object, key, member) {
        if (index_among(key, known) >= 0)
            continue;
        nearest_name search = {.given = key};
        for (size_t i = 0; known[i]; i++)
            nearest_name_offer(&search, known[i]);
        return FAIL(err, ERR_INVALID_INPUT, key, "unknown key \"%.100s\"; the nearest is \"%s\"",
                    key, search.best);
    }
    return true;
}

static bool read_words(const json_t *entry, input_config *out, error *err) {
    static const char *const orders[] = {"rgb", "bgr", "grey", "gray", NULL};
    static const char *const filters[] = {"bilinear", "bicubic", NULL};
    const json_t *channels = member_of(entry, "channels");
    const json_t *interpolation = member_of(entry, "interpolation");
    const int order = index_among(json_string_value(channels), orders);
    const int filter = index_among(json_string_value(interpolation), filters);
    if (channels && order < 0)
        return expect("channels", "\"rgb\", \"bgr\" or \"grey\"", err);
    if (interpolation && filter < 0)
        return expect("interpolation", "\"bilinear\" or \"bicubic\"", err);
    out->channels = (channel_order)min_i64(CHANNELS_RGB + order, CHANNELS_GREY);
    out->bicubic = filter == 1;
    return true;
}

/* One number leaves `sides[1]` as 0. */
static bool read_sides(const json_t *entry, const char *key, int64_t sides[2], error *err) {
    const json_t *given = member_of(entry, key);
    const bool is_pair = json_array_size(given) == 2;
    for (size_t i = 0; given && i < (is_pair ? 2 : 1); i++) {
        const double side = json_number_value(is_pair ? json_array_get(given, i) : given);
        if (side < 1 || side > MAX_CONFIG_SIDE || side != (double)(int64_t)side)
            return expect(key, "a whole number of pixels from 1 to 65536, or [height, width]", err);
        sides[i] = (int64_t)side;
    }
    return true;
}

static bool read_numbers(const json_t *entry, const char *key, channel_numbers *out, error *err) {
    const json_t *given = member_of(entry, key);
    const size_t count = json_is_array(given) ? json_array_size(given) : given != NULL;
    bool valid = !given || (count >= 1 && count <= MAX_CONFIG_CHANNELS);
    for (size_t i = 0; valid && i < count; i++) {
        const json_t *item = json_is_array(given) ? json_array_get(given, i) : given;
        valid = json_is_number(item);
        out->items[out->count++] = json_number_value(item);
    }
    return valid || expect(key, "a number, or a list with one for each channel", err);
}

static bool read_input(const json_t *entry, input_config *out, error *err) {
    const json_t *scale = member_of(entry, "scale");
    *out = (input_config){.scale = json_number_value(scale)};
    if (!check_keys(entry, input_keys, err) || !read_words(entry, out, err) ||
        !read_sides(entry, "resize", out->resize, err) ||
        !read_sides(entry, "crop", out->crop, err) ||
        !read_numbers(entry, "mean", &out->mean, err) ||
        !read_numbers(entry, "std", &out->std, err))
        return false;
    out->crop[1] = out->crop[1] ? out->crop[1] : out->crop[0];
    for (int i = 0; i < out->std.count; i++)
        if (out->std.items[i] == 0)
            return expect("std", "other than 0, since it divides", err);
    return !scale || out->scale != 0 ||
           expect("scale", "a number other than 0, by which the samples are multiplied", err);
}

static shape shape_of_port(const json_t *port) {
    const json_t *sizes = json_object_get(port, "shape");
    shape declared = {.rank = (int)min_size(json_array_size(sizes), MAX_RANK)};
    for (int axis = 0; axis < declared.rank; axis++)
        declared.dim[axis] = json_integer_value(json_array_get(sizes, (size_t)axis));
    return declared;
}

static bool may_be(int64_t declared, int64_t size) {
    return declared < 0 || size == 0 || declared == size;
}

/* Whether an image of this size, where 0 is not known, fits with its channels first or last. */
static bool image_fits(const shape *declared, int64_t channels, const int64_t sides[2]) {
    if (declared->rank != 4)
        return true;
    const int64_t *dim = declared->dim;
    return (may_be(dim[1], channels) && may_be(dim[2], sides[0]) && may_be(dim[3], sides[1])) ||
           (may_be(dim[3], channels) && may_be(dim[1], sides[0]) && may_be(dim[2], sides[1]));
}

static bool count_channels(const input_config *read, int64_t *channels, error *err) {
    *channels = read->channels == CHANNELS_AS_NEEDED ? 0 : read->channels == CHANNELS_GREY ? 1 : 3;
    const channel_numbers *lists[] = {&read->mean, &read->std};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        if (lists[i]->count <= 1)
            continue;
        if (*channels && *channels != lists[i]->count)
            return FAIL(err, ERR_INVALID_INPUT, i ? "std" : "mean",
                        "%s has %d numbers, but the image is to have %" PRId64 " channel%s",
                        i ? "std" : "mean", lists[i]->count, *channels, *channels > 1 ? "s" : "");
        *channels = lists[i]->count;
    }
    return true;
}

static bool check_input(const json_t *entry, const char *name, const json_t *port, error *err) {
    (void)name;
    input_config read;
    int64_t channels;
    if (!read_input(entry, &read, err) || !count_channels(&read, &channels, err))
        return false;
    const int64_t unknown[2] = {0, 0};
    const int64_t *sides = read.crop[0] ? read.crop : read.resize[1] ? read.resize : unknown;
    const shape declared = shape_of_port(port);
    if (image_fits(&declared, channels, sides))
        return true;
    error_set(err, ERR_INVALID_INPUT, NULL, "the model takes the shape %s, but this gives an image",
              shape_text(&declared).text);
    if (sides[0])
        error_append(err, " of %" PRId64 " by %" PRId64 " pixels", sides[0], sides[1]);
    if (channels)
        error_append(err, " with %" PRId64 " channel%s", channels, channels > 1 ? "s" : "");
    return false;
}

static output_config read_output(const json_t *entry) {
    return (output_config){json_is_true(member_of(entry, "softmax")), member_of(entry, "labels")};
}

score_layout score_layout_of(const shape *of) {
    score_layout layout = {of->rank > 1 ? of->dim[0] : 1, 1};
    for (int axis = of->rank > 1; axis < of->rank && layout.classes >= 0; axis++)
        layout.classes = of->dim[axis] < 0 ? -1 : count_mul(layout.classes, of->dim[axis]);
    return layout;
}

bool config_check_labels(const output_config *of, const char *name, int64_t classes, error *err) {
    return json_array_size(of->labels) <= (size_t)classes ||
           FAIL(err, ERR_INVALID_INPUT, "labels",
                "there are %zu labels, but \"%.128s\" has only %" PRId64
                " scores for each batch item",
                json_array_size(of->labels), name, classes);
}

static bool check_output(const json_t *entry, const char *name, const json_t *port, error *err) {
    if (!check_keys(entry, output_keys, err))
        return false;
    const json_t *softmax = member_of(entry, "softmax");
    if (softmax && !json_is_boolean(softmax))
        return expect("softmax", "true or false", err);
    const output_config read = read_output(entry);
    bool all_text = !read.labels || json_is_array(read.labels);
    for (size_t i = 0; i < json_array_size(read.labels); i++)
        all_text &= json_is_string(json_array_get(read.labels, i));
    if (!all_text)
        return expect("labels", "a list of strings, in the order of the classes", err);
    const shape declared = shape_of_port(port);
    const int64_t classes = score_layout_of(&declared).classes;
    return declared.rank == 0 || classes < 0 || config_check_labels(&read, name, classes, err);
}

static bool refuse_name(const json_t *ports, const char *side, error *err) {
    error_set(err, ERR_INVALID_INPUT, NULL, "it is none of the model's %s, which are", side);
    const char *known, *separator = " ";
    const json_t *port;
    json_object_foreach((json_t *)ports, known, port) {
        error_append(err, "%s\"%.128s\"", separator, known);
        separator = ", ";
    }
    return false;
}

typedef bool entry_check(const json_t *entry, const char *name, const json_t *port, error *err);

static bool check_side(const json_t *config, const json_t *signature, const char *side,
                       entry_check *check, error *err) {
    const json_t *entries = member_of(config, side), *ports = json_object_get(signature, side);
    if (entries && !json_is_object(entries))
        return expect(side, "an object with an entry for each name", err);
    const char *name;
    const json_t *entry;
    json_object_foreach((json_t *)entries, name, entry) {
        const json_t *port = json_object_get(ports, name);
        if (port ? check(entry, name, port, err) : refuse_name(ports, side, err))
            continue;
        error_prepend(err, "%s \"%.128s\": ", side, name);
        error_set_field(err, "%s.%s%s%s", side, name, err->field[0] ? "." : "", err->field);
        return false;
    }
    return true;
}

bool config_check(const json_t *config, const json_t *signature, error *err) {
    if (!config || (check_keys(config, config_keys, err) &&
                    check_side(config, signature, "inputs", check_input, err) &&
                    check_side(config, signature, "outputs", check_output, err)))
        return true;
    error_prepend(err, "in the config, ");
    error_set_field(err, "config.%s", err->field);
    return false;
}

bool config_of_input(const json_t *config, const char *name, input_config *out) {
    const json_t *entry = member_of(member_of(config, "inputs"), name);
    error ignored;
    return entry && read_input(entry, out, &ignored);
}

output_config config_of_output(const json_t *config, const char *name) {
    return read_output(member_of(member_of(config, "outputs"), name));
}
