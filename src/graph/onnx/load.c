/* Loads a model, and proves that it can run by building its graph. Where sizes are free, it tries
 * some that networks usually take. */
#include <string.h>

#include "codec/builder.h"
#include "graph/onnx/internal.h"

typedef struct {
    int64_t batch, channels, other;
} trial_sizes;

/* Sound has its samples on any axis, and is cut into frames: this many have most lengths as
 * factors. */
enum { SAMPLES = 403200 };

static const trial_sizes trials[] = {
    {1, 3, 256}, {2, 3, 448},     {1, 3, 224},   {2, 3, 224},     {1, 1, 32},      {1, 1, 28},
    {1, 1, 1},   {240, 240, 240}, {4, 64, 1024}, {1, 1, SAMPLES}, {2, SAMPLES, 1}, {SAMPLES, 1, 1}};

enum { USUAL_RANK = 4 };

static shape trial_shape(const onnx_port *port, trial_sizes sizes) {
    shape of = port->shape;
    of.rank = of.rank == FREE_RANK ? USUAL_RANK : of.rank;
    for (int axis = 0; axis < of.rank; axis++)
        if (port->shape.rank == FREE_RANK || of.dim[axis] == FREE_SIZE)
            of.dim[axis] = axis == 0 ? sizes.batch : axis == 1 ? sizes.channels : sizes.other;
    return of;
}

typedef enum { ALL_FIXED, BATCH_FREE, SIZES_FREE, RANK_FREE } freedom;

static freedom freedom_of(const onnx_model *model) {
    freedom most = ALL_FIXED;
    for (size_t i = 0; i < model->input_count; i++) {
        const shape *of = &model->inputs[i].shape;
        if (of->rank == FREE_RANK)
            return RANK_FREE;
        for (int axis = 0; axis < of->rank; axis++)
            if (of->dim[axis] == FREE_SIZE)
                most = axis > 0 || most == SIZES_FREE ? SIZES_FREE : BATCH_FREE;
    }
    return most;
}

/* A size stays fixed only if every trial gives it, and the file doesn't call it free. */
static void settle_output(onnx_port *port, const graph_value *made, freedom inputs) {
    if (inputs == RANK_FREE)
        return;
    if (inputs == ALL_FIXED || port->shape.rank != made->shape.rank)
        port->shape = made->shape;
    for (int axis = 0; axis < made->shape.rank; axis++)
        if (port->shape.dim[axis] != made->shape.dim[axis])
            port->shape.dim[axis] = FREE_SIZE;
}

static bool try_sizes(const message *loaded, trial_sizes sizes, error *err) {
    const onnx_model *model = loaded->onnx;
    const graph_options options = {.checkpoint = loaded->held.checkpoint,
                                   .held = message_charge(loaded)};
    onnx_graph trial = {graph_create(&options, err), .model = model};
    bool ok = trial.graph && onnx_graph_begin(&trial, err);
    for (size_t i = 0; ok && i < model->input_count; i++) {
        const onnx_port *port = &model->inputs[i];
        const shape of = trial_shape(port, sizes);
        ok = (trial.values[port->value->number] =
                  graph_add_input(trial.graph, i, port->dtype, &of, false, err)) != NULL;
    }
    ok = ok && onnx_graph_build_all(&trial, err);
    const freedom inputs = freedom_of(model);
    for (onnx_port *port = model->outputs; ok && port < model->outputs + model->output_count;
         port++)
        settle_output(port, trial.values[port->value->number], inputs);
    graph_free(trial.graph);
    return ok;
}

static bool may_depend_on_sizes(const error *err) {
    return err->code == ERR_INVALID_SHAPE || err->code == ERR_INVALID_PARAM ||
           err->code == ERR_TOO_LARGE;
}

static bool declares_output_ranks(const onnx_model *model) {
    for (size_t i = 0; i < model->output_count; i++)
        if (model->outputs[i].shape.rank == FREE_RANK)
            return false;
    return true;
}

/* A model that fits none of the trials may fit other sizes, unless they all met the same fault. */
static bool check_runs(const message *loaded, error *err) {
    const freedom inputs = freedom_of(loaded->onnx);
    if (inputs == ALL_FIXED)
        return try_sizes(loaded, trials[0], err);
    /* To tell which sizes of the outputs are fixed. Where the file is silent, each must vary. */
    const size_t enough = declares_output_ranks(loaded->onnx) ? 2 : COUNT_OF(trials);
    size_t passed = 0;
    bool same_fault = true;
    for (size_t i = 0; i < COUNT_OF(trials) && passed < enough; i++) {
        error fault = {0};
        if (try_sizes(loaded, trials[i], &fault)) {
            passed++;
            continue;
        }
        if (i == 0 || !may_depend_on_sizes(&fault))
            *err = fault;
        if (!may_depend_on_sizes(&fault))
            return false;
        same_fault &= strcmp(fault.detail, err->detail) == 0;
    }
    return passed > 0 || (inputs != BATCH_FREE && (inputs == RANK_FREE || !same_fault));
}

bool onnx_load(message *out, const onnx_source *source, const message_options *options,
               error *err) {
    *out = (message){.format = FORMAT_ONNX, .file = source->file};
    builder_begin(out, source->file, options);
    const bool ok = onnx_read(out, source, err) && onnx_check(out, err) &&
                    onnx_check_types(out, err) && check_runs(out, err);
    out->held.checkpoint = NULL;
    return ok;
}
