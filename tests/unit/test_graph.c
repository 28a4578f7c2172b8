/* What the builder and the passes offer that no op of the table uses: views with strides of their
 * own, lists of outputs, integers, and a kernel that knows nothing of layouts or slabs. */
#include <stdlib.h>
#include <string.h>

#include "graph/builder.h"
#include "graph/execution.h"
#include "kernels/kernels.h"
#include "support/unit.h"

static bool infer_swap(step *self, error *err) {
    const int64_t *size = self->inputs[0].shape.dim;
    return step_set_output(self, 0, &(shape){3, {size[0], size[2], size[1]}}, err);
}

static void view_swap(step *self) {
    const int64_t *stride = self->inputs[0].strides.of;
    self->outputs[0].strides = (tensor_strides){{stride[0], stride[2], stride[1]}};
}

static bool infer_halves(step *self, error *err) {
    shape half = self->inputs[0].shape;
    half.dim[1] /= 2;
    return step_set_output_count(self, 2, err) && step_set_output(self, 0, &half, err) &&
           step_set_output(self, 1, &half, err);
}

static void view_halves(step *self) {
    self->outputs[0].strides = self->outputs[1].strides = self->inputs[0].strides;
    self->outputs[1].offset = self->outputs[0].shape.dim[1] * self->inputs[0].strides.of[1];
}

static bool infer_running_sum(step *self, error *err) {
    return step_set_output(self, 0, &self->inputs[0].shape, err);
}

static bool run_running_sum(const step *self, const step_operands *operands, const workspace *space,
                            error *err) {
    (void)space, (void)err;
    const float *input = operands->inputs[0];
    float *output = operands->outputs[0];
    for (int64_t i = 0; i < shape_count(&self->inputs[0].shape); i++)
        output[i] = input[i] + (i > 0 ? output[i - 1] : 0);
    return true;
}

#define ANY_TENSOR .inputs = {{"input", .any_dtype = true, .layouts = LAYOUT_ANY}}

static const op_family swap_family = {ANY_TENSOR, .outputs = {{.name = "output"}},
                                      .traits.is_view = true, .infer = infer_swap,
                                      .view = view_swap};
static const op_family halves_family = {ANY_TENSOR, .outputs = {{"halves", .is_list = true}},
                                        .traits.is_view = true, .infer = infer_halves,
                                        .view = view_halves};
static const op_family running_sum_family = {.inputs = {{.name = "input"}},
                                             .outputs = {{.name = "output"}},
                                             .infer = infer_running_sum,
                                             .run = run_running_sum};
static const op_def swap_op = {"swap", &swap_family, 0}, halves_op = {"halves", &halves_family, 0},
                    running_sum_op = {"running_sum", &running_sum_family, 0};

enum { BATCH = 2, CHANNELS = 32, LENGTH = 5, VALUES = BATCH * CHANNELS * LENGTH };

static const shape image = {3, {BATCH, CHANNELS, LENGTH}};
static error err;

static graph *start(dtype type, graph_value **input) {
    graph *self = graph_create(&(graph_options){0}, &err);
    *input = graph_add_input(self, 0, type, &image, false, &err);
    return self;
}

static graph_value *apply(graph *self, const op_def *op, graph_value *first, graph_value *second) {
    return graph_apply(
        self,
        &(node_spec){op, .inputs = (graph_value *[]){first, second}, .input_count = second ? 2 : 1},
        &err);
}

/* Leaves every value as it is, but channels-last. */
static graph_value *convolve(graph *self, graph_value *input) {
    graph_value *one = graph_add_fill(self, DTYPE_F32, &(shape){3, {CHANNELS, 1, 1}}, 1, &err);
    node_spec spec = {op_find("conv1d", NULL), .inputs = (graph_value *[]){input, one},
                      .input_count = 2};
    assert_true(param_set_integers(&spec.params, &self->memory, spec.op, "groups",
                                   &(int64_t){CHANNELS}, 1, &err));
    return graph_apply(self, &spec, &err);
}

/* Runs the graph for one output, and gives the number of copies that it made of activations. */
static int run(graph *self, graph_value *output, const void *input, void *result) {
    graph_set_output_count(self, 1, &err);
    if (!graph_add_output(self, output, "y", &err))
        fail_msg("%s", err.detail);
    executable *program = executable_compile(self, &err);
    assert_non_null(program);
    execution running;
    execution_begin(&running, program);
    arena memory = {0};
    execution_lay_out(&running, &memory, 1);
    memory = (arena){.base = aligned_alloc(CACHE_LINE, memory.used)};
    execution_lay_out(&running, &memory, 1);
    execution_set_input(&running, STAILQ_FIRST(&self->inputs), input);

    pool *workers = pool_create(1);
    team *crew = team_create(workers, &(team_options){0});
    team_enter(crew);
    assert_true(execution_run(&running, crew, &err));
    team_leave(crew);
    memcpy(result, execution_output(&running, 0), value_bytes(output));
    int copies = 0;
    for (const graph_node *node = program->first_step; node; node = TAILQ_NEXT(node, link))
        copies += node->step.op == &copy_op;
    team_free(crew);
    pool_destroy(workers);
    execution_end(&running);
    executable_release(program);
    free(memory.base);
    return copies;
}

static float ramp[VALUES], result[VALUES];

static void a_permutation_that_only_changes_the_layout_copies_nothing(void **state) {
    (void)state;
    graph_value *x;
    graph *self = start(DTYPE_F32, &x);
    x = apply(self, &running_sum_op, apply(self, &swap_op, convolve(self, x), NULL), NULL);
    assert_int_equal(run(self, convolve(self, apply(self, &swap_op, x, NULL)), ramp, result), 0);
    float sum = 0;
    for (int i = 0; i < VALUES; i++) {
        const int at = i / (CHANNELS * LENGTH) * CHANNELS * LENGTH + i % CHANNELS * LENGTH +
                       i / CHANNELS % LENGTH;
        sum += ramp[at];
        assert_true(result[at] == sum);
    }
}

static void the_parts_of_a_split_are_read_where_they_lie(void **state) {
    (void)state;
    graph_value *x;
    graph *self = start(DTYPE_F32, &x);
    x = convolve(self, x);
    const graph_node *halves =
        graph_add_node(self, &(node_spec){&halves_op, .inputs = &x, .input_count = 1}, &err);
    x = apply(self, op_find("mul", NULL), halves->outputs[0], halves->outputs[1]);
    assert_int_equal(run(self, x, ramp, result), 1); /* The result's, to row-major. */
    enum { HALF = CHANNELS / 2 * LENGTH };
    for (int i = 0; i < VALUES / 2; i++)
        assert_true(result[i] == ramp[i + i / HALF * HALF] * ramp[i + i / HALF * HALF + HALF]);
}

static void a_step_never_overwrites_what_it_reads_in_another_order(void **state) {
    (void)state;
    enum { SIDE = 8 };
    graph_value *x;
    graph *self = start(DTYPE_F32, &x);
    x = graph_reshape(self, apply(self, op_find("relu", NULL), x, NULL),
                      &(shape){3, {-1, SIDE, SIDE}}, &err);
    run(self, apply(self, op_find("add", NULL), x, apply(self, &swap_op, x, NULL)), ramp, result);
    for (int i = 0; i < VALUES; i++) {
        const int across = i % SIDE, down = i / SIDE % SIDE;
        assert_true(result[i] == ramp[i] + ramp[i + (across - down) * (SIDE - 1)]);
    }
}

static void values_keep_their_own_dtypes(void **state) {
    (void)state;
    uint8_t bytes[VALUES], swapped[VALUES];
    for (int i = 0; i < VALUES; i++)
        bytes[i] = (uint8_t)i;
    graph_value *x;
    graph *self = start(DTYPE_U8, &x);
    run(self, apply(self, &swap_op, x, NULL), bytes, swapped);
    for (int i = 0; i < CHANNELS * LENGTH; i++)
        assert_int_equal(swapped[i], i % CHANNELS * LENGTH + i / CHANNELS);

    self = start(DTYPE_U8, &x);
    assert_null(apply(self, op_find("softmax", NULL), x, NULL));
    assert_string_equal(err.detail, "input must be a float type, but is uint8");
    assert_null(graph_reshape(self, x, &(shape){1, {-1}}, &err));
    graph_free(self);
}

static void plain_params_are_checked(void **state) {
    (void)state;
    graph_value *x;
    graph *self = start(DTYPE_F32, &x);
    node_spec spec = {op_find("max_pool1d", NULL), .inputs = &x, .input_count = 1};
    param_set *params = &spec.params;
    memory_region *memory = &self->memory;
    assert_false(param_set_integers(params, memory, spec.op, "stride", &(int64_t){0}, 1, &err));
    assert_false(param_set_word(params, memory, spec.op, "layout", "sideways", &err));
    assert_false(param_set_number(params, memory, spec.op, "alpha", 1, &err));
    assert_true(param_set_integers(params, memory, spec.op, "kernel_size", &(int64_t){5}, 1, &err));
    assert_true(param_set_integers(params, memory, spec.op, "padding", (int64_t[]){0, 1}, 2, &err));
    assert_true(param_set_integers(params, memory, spec.op, "ceil_mode", &(int64_t){1}, 1, &err));
    assert_true(param_set_word(params, memory, spec.op, "layout", "channels_last", &err));
    assert_string_equal(shape_text(&graph_apply(self, &spec, &err)->shape).text, "[2,7,5]");
    graph_free(self);
}

int main(void) {
    kernels_init(ISA_AVX512);
    for (int i = 0; i < VALUES; i++)
        ramp[i] = (float)i;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_permutation_that_only_changes_the_layout_copies_nothing),
        cmocka_unit_test(the_parts_of_a_split_are_read_where_they_lie),
        cmocka_unit_test(a_step_never_overwrites_what_it_reads_in_another_order),
        cmocka_unit_test(values_keep_their_own_dtypes), cmocka_unit_test(plain_params_are_checked)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
