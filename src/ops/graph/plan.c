/* The program of a job that is a graph. */
#include "ops/graph/graph.h"
#include "ops/graph/model.h"
#include "ops/offload/offload.h"

/* A last step with fewer slabs than this needs less memory whole than streamed. */
enum { LEAST_STREAMED_SLABS = 4 };

bool node_plan(const node *of, step *created, const shape *const inputs[STEP_INPUTS], dtype type,
               error *err) {
    unsigned wanted = 0;
    for (int slot = 0; slot < STEP_OUTPUTS; slot++)
        wanted |= (unsigned)(of->outputs[slot] != NULL) << slot;
    return step_plan(created, inputs, wanted, type, err);
}

bool graph_plan_steps(graph *self, double max_flops, error *err) {
    double flops = 0;
    for (size_t i = 0; i < self->node_count; i++) {
        if (max_flops > 0 && flops > max_flops)
            return FAIL(err, ERR_TOO_LARGE, NULL,
                        "the job has %.0f flops in %zu of its %zu steps, but --max-flops is %.0f",
                        flops, i, self->node_count, max_flops);
        if (!graph_count_step(self, err))
            return false;
        node *one = &self->nodes[i];
        const shape *inputs[STEP_INPUTS];
        for (int slot = 0; slot < STEP_INPUTS; slot++)
            inputs[slot] = one->reads[slot] ? &one->reads[slot]->shape : NULL;
        if (!node_plan(one, one->step, inputs, self->dtype, err))
            return blame_step(self, one, err);
        flops += one->step->flops - one->step->saved_flops;
        for (int slot = 0; slot < STEP_OUTPUTS; slot++) {
            if (one->outputs[slot])
                one->outputs[slot]->shape = one->step->outputs[slot].shape;
        }
    }
    return true;
}

/* The last node, if it is worth streaming, and its outputs stand together among the graph's. */
static node *choose_streamed(const graph *self) {
    node *last = NULL;
    for (size_t turn = 0; turn < self->node_count; turn++)
        last = self->schedule[turn] ? self->schedule[turn] : last;
    if (!last || node_is(last, "reshape"))
        return NULL;
    size_t position = 0;
    while (position < self->output_count && self->outputs[position]->producer != last)
        position++;
    int64_t slabs = 0;
    for (int slot = 0; slot < STEP_OUTPUTS; slot++) {
        if (!last->writes[slot])
            continue;
        if (position == self->output_count || self->outputs[position++]->producer != last)
            return NULL;
        slabs = count_add(slabs, last->step->outputs[slot].slabs.count);
    }
    return slabs >= LEAST_STREAMED_SLABS ? last : NULL;
}

static program_output source_of(const graph *self, const graph_value *output) {
    for (int slot = 0; self->streamed && slot < STEP_OUTPUTS; slot++) {
        if (self->streamed->writes[slot] == output)
            return (program_output){self->streamed->step, slot, &self->streamed->operands, NULL};
    }
    return (program_output){0};
}

static void destroy(program *base) {
    graph_free((graph *)base);
}

static void complete_program(graph *self) {
    for (size_t i = 0; i < self->output_count; i++) {
        const graph_value *output = self->outputs[i];
        dtype type = output->is_index ? DTYPE_I64 : self->dtype;
        self->output_infos[i] = (tensor_info){output->name, type, output->shape};
        self->output_sources[i] = source_of(self, output);
    }
    program *whole = &self->program;
    for (size_t i = 0; i < self->node_count; i++) {
        whole->flops += self->nodes[i].step->flops;
        whole->planned_flops += self->nodes[i].step->flops - self->nodes[i].step->saved_flops;
        step_add_cost(self->nodes[i].step, &whole->cost);
        whole->scratch = scratch_max(whole->scratch, self->nodes[i].step->scratch);
    }
    whole->output_infos = self->output_infos;
    whole->outputs = self->output_sources;
    whole->output_count = self->output_count;
    whole->algorithm = "graph";
    whole->run = graph_run;
    whole->plan_bytes = graph_description_bytes(self);
    whole->describe = graph_describe;
    whole->destroy = destroy;
}

/* Only the CPU rounds between the steps of a 16-bit graph. */
static bool move_to_device(const graph *self) {
    bool fits = self->node_count > 0 && !graph_rounds(self);
    for (size_t i = 0; fits && i < self->node_count; i++)
        fits = step_fits_device(self->nodes[i].step);
    for (size_t i = 0; fits && i < self->node_count; i++)
        step_move_to_device(self->nodes[i].step);
    return fits;
}

static bool check_source(const bundle *model, const message *body, error *err) {
    if (!model)
        return body->graph ||
               FAIL(err, ERR_INVALID_INPUT, "graph",
                    "the request has no graph: give it as \"graph\" in JSON, as __metadata__.graph "
                    "in safetensors, or as a part named graph");
    if (!is_model(bundle_contents(model)))
        return FAIL(err, ERR_NOT_FOUND, NULL,
                    "the bundle \"%s\" is not a model: it was stored without a graph",
                    bundle_name(model));
    return !body->graph || FAIL(err, ERR_INVALID_INPUT, "graph",
                                "a model has its own graph: send this one to /v1/graph instead");
}

static bool arrange(graph *self, const job_request *request, error *err) {
    self->checkpoint = request->checkpoint;
    if (!graph_plan_steps(self, request->max_flops, err) || !graph_fuse(self, err))
        return false;
    self->program.on_device = move_to_device(self);
    if (!self->program.on_device) {
        if (!graph_choose_layouts(self, err))
            return false;
        self->streamed = request->stream ? choose_streamed(self) : NULL;
    }
    if (!graph_place_values(self, err))
        return false;
    complete_program(self);
    return true;
}

static bool plan(job *building, const char *model_name, const job_request *request, error *err) {
    bundle *model = model_name ? job_hold_bundle(building, model_name, err) : NULL;
    if ((model_name && !model) || !check_source(model, request->message, err))
        return false;
    json_t *source = (model ? bundle_contents(model) : request->message)->graph;
    graph *self = graph_read(source, message_charge(request->message), err);
    /* Unread tensors come last: a faulty step often leaves one, and its own error says more. */
    if (self && graph_bind(self, building, request, model, err) && arrange(self, request, err) &&
        (model || graph_check_all_read(self, request->message, NULL, err)) &&
        job_set_program(building, &self->program, err))
        return true;
    graph_free(self);
    return false;
}

job *job_plan_graph(const char *model, const job_request *request, error *err) {
    job *building = job_create(request, err);
    if (building && plan(building, model, request, err))
        return building;
    job_free(building);
    return NULL;
}
