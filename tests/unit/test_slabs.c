/* However an output is cut into slabs, it comes out the same. Real slabs take megabytes, so the
 * linker has steps cut as if each element were far larger. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "kernels/kernels.h"
#include "kernels/scalar.h"
#include "ops/family/batch_norm.h"
#include "support/guarded.h"
#include "support/random.h"
#include "support/unit.h"

/* Elements in a slab of usual size; 0 leaves it as it is. */
static size_t slab_elements;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
slab_cut __real_slab_cut_make(const shape *grid, size_t element_size, bool costly_items);
slab_cut __wrap_slab_cut_make(const shape *grid, size_t element_size, bool costly_items);

slab_cut __wrap_slab_cut_make(const shape *grid, size_t element_size, bool costly_items) {
    return __real_slab_cut_make(grid, slab_elements ? 16 * MIB / slab_elements : element_size,
                                costly_items);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

enum { MOST_INPUTS = 5 };

/* Each op is tried with its backward op, whose shapes follow from it. */
typedef struct {
    const char *op, *params;
    shape inputs[MOST_INPUTS]; /* Rank 0 leaves one out. */
} slab_case;

static const slab_case cases[] = {
    {"conv2d",
     "{'groups':2,'padding':[[2,1],3],'stride':[2,1]}",
     {{4, {2, 6, 7, 6}}, {4, {4, 3, 3, 2}}, {1, {4}}}},
    {"conv2d",
     "{'groups':2,'layout':'NHWC','weight_layout':'ihwo','flip':true,'dilation':2,'padding':7}",
     {{4, {2, 5, 6, 6}}, {4, {3, 3, 2, 4}}, {1, {4}}}},
    {"conv2d",
     "{'algorithm':'gemm','weight_layout':'hwio','flip':true,'stride':3}",
     {{4, {3, 2, 9, 8}}, {4, {3, 2, 2, 3}}}},
    {"conv2d",
     "{'algorithm':'winograd','padding':1}",
     {{4, {2, 3, 9, 7}}, {4, {4, 3, 3, 3}}, {1, {4}}}},
    {"conv3d",
     "{'padding_mode':'reflect','padding':[1,[3,2],4],'groups':2}",
     {{5, {2, 4, 2, 4, 5}}, {5, {2, 2, 2, 3, 2}}, {1, {2}}}},
    {"conv2d",
     "{'padding_mode':'replicate','padding':[[1,9],6],'layout':'NHWC','stride':2}",
     {{4, {2, 4, 5, 3}}, {4, {2, 3, 2, 3}}}},
    {"conv2d",
     "{'padding_mode':'circular','padding':[4,2],'weight_layout':'iwho','groups':2}",
     {{4, {1, 4, 4, 6}}, {4, {2, 3, 2, 4}}}},
    {"conv2d",
     "{'padding_mode':'symmetric','padding':'same','layout':'NHWC','flip':true}",
     {{4, {2, 6, 5, 3}}, {2, {3, 4}}, {1, {1}}}},
    {"conv1d", "{'layout':'NCW'}", {{3, {2, 3, 40}}, {1, {9}}, {1, {1}}}},
    {"conv1d", "{'padding':2}", {{1, {9000}}, {3, {1, 1, 3}}}},
    {"conv_transpose2d",
     "{'groups':2,'stride':[3,2],'output_padding':1,'padding':[0,2]}",
     {{4, {2, 4, 3, 4}}, {4, {4, 3, 2, 3}}, {1, {6}}}},
    {"conv_transpose3d",
     "{'layout':'NDHWC','weight_layout':'dhwoi','stride':2,'padding':'same'}",
     {{5, {1, 2, 2, 3, 2}}, {5, {1, 2, 3, 3, 2}}, {1, {3}}}},
    {"max_pool2d",
     "{'kernel_size':3,'stride':2,'padding':1,'ceil_mode':true,'return_indices':true}",
     {{4, {2, 3, 8, 9}}}},
    {"max_pool3d",
     "{'kernel_size':2,'stride':1,'layout':'NDHWC','return_indices':true}",
     {{5, {2, 3, 4, 5, 3}}}},
    {"avg_pool3d",
     "{'kernel_size':[1,2,3],'stride':2,'padding':[0,1,1],'ceil_mode':true}",
     {{5, {2, 2, 3, 6, 8}}}},
    {"avg_pool2d",
     "{'kernel_size':3,'stride':1,'padding':2,'count_include_pad':false,'layout':'NHWC'}",
     {{4, {2, 4, 5, 3}}}},
    {"adaptive_max_pool2d", "{'output_size':[3,9],'return_indices':true}", {{4, {2, 2, 7, 5}}}},
    {"adaptive_avg_pool2d", "{'output_size':[3,9],'layout':'NHWC'}", {{4, {2, 7, 5, 3}}}},
    {"pad", "{'pad':[3,4,2,0,1,1],'mode':'reflect'}", {{3, {2, 4, 5}}}},
    {"pad", "{'pad':[-1,4,2,-3],'value':7}", {{3, {2, 4, 5}}}},
    {"relu", "{}", {{2, {5, 11}}}},
    {"im2col", "{'kernel_size':[2,3],'stride':2,'padding':2}", {{4, {2, 2, 5, 6}}}},
    {"col2im", "{'kernel_size':[2,3],'dilation':[2,1],'output_size':[5,6]}", {{3, {2, 12, 12}}}},
    {"gemm", "{'trans_b':true,'beta':2}", {{4, {2, 1, 5, 4}}, {3, {3, 6, 4}}, {2, {5, 1}}}},
    {"gemm", "{'trans_a':true,'algorithm':'reference'}", {{2, {4, 5}}, {3, {3, 4, 6}}, {1, {6}}}},
    {"gemm", "{'trans_a':true}", {{2, {4, 5}}, {2, {4, 6}}, {1, {6}}}},
    {"gemm", "{'trans_b':true}", {{3, {3, 5, 4}}, {2, {6, 4}}, {3, {3, 5, 6}}}},
    {"gemm", "{'alpha':2,'beta':3}", {{3, {3, 5, 4}}, {2, {4, 6}}, {3, {3, 1, 6}}}},
    {"add", "{'alpha':3}", {{4, {2, 1, 4, 5}}, {3, {3, 1, 5}}}},
    {"cat", "{'dim':1}", {{3, {2, 3, 5}}, {3, {2, 1, 5}}, {3, {2, 4, 5}}}},
    {"interpolate", "{'size':[9,4],'mode':'bicubic','antialias':true}", {{4, {2, 2, 5, 7}}}},
    {"interpolate", "{'scale_factor':1.5,'mode':'linear','layout':'NHWC'}", {{4, {2, 4, 5, 3}}}},
    {"batch_norm", "{}", {{3, {2, 4, 5}}, {1, {4}}, {1, {4}}, {1, {4}}, {1, {4}}}},
    {"batch_norm", "{'layout':'NWC'}", {{3, {2, 4, 5}}, {1, {5}}, {1, {5}}}},
};

static json_t *parse_params(const char *quoted) {
    char text[256];
    snprintf(text, sizeof text, "%s", quoted);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *params = json_loads(text, 0, NULL);
    assert_non_null(params);
    return params;
}

static step *plan(memory_region *memory, const op_def *op, json_t *params,
                  const shape inputs[MOST_INPUTS]) {
    error err;
    int given = MOST_INPUTS;
    while (inputs[given - 1].rank == 0)
        given--;
    const int slots = step_input_slots(op, given);
    step *planned = region_take(memory, 1, sizeof *planned, &err);
    *planned = (step){.op = op, .input_count = slots, .memory = memory};
    planned->inputs = region_take(memory, (size_t)slots, sizeof *planned->inputs, &err);
    for (int slot = 0; slot < given; slot++)
        planned->inputs[slot] = (step_input){inputs[slot].rank > 0, DTYPE_F64, inputs[slot],
                                             .strides = strides_dense(&inputs[slot], ROW_MAJOR)};
    if (!params_read(&planned->params, memory, op, &(param_sources){.object = params}, &err) ||
        !step_infer(planned, 0, &err) || !step_plan(planned, &err))
        fail_msg("%s: %s", op->name, err.detail);
    return planned;
}

static void run(const step *planned, pool *workers, guarded outputs[MAX_OUTPUT_PORTS]) {
    guarded inputs[MOST_INPUTS] = {0};
    const void *values[2 * MAX_INPUT_PORTS] = {0};
    rng random = {1};
    for (int slot = 0; slot < MOST_INPUTS; slot++) {
        if (!step_has_input(planned, slot))
            continue;
        const shape *of = &planned->inputs[slot].shape;
        const int least = planned->op->family == &batch_norm_family ? 1 : -9;
        inputs[slot] = guarded_create(shape_bytes(of, DTYPE_F64), slot % 2);
        for (int64_t i = 0; i < shape_count(of); i++)
            scalar_store(inputs[slot].data, DTYPE_F64, i,
                         (double)random_between(&random, least, 9));
        values[slot] = inputs[slot].data;
    }
    test_workspace opened = test_workspace_open(workers, planned->scratch);
    for (int slot = 0; slot < planned->output_count; slot++) {
        const step_output *output = &planned->outputs[slot];
        outputs[slot] = guarded_create(shape_bytes(&output->shape, DTYPE_F64), false);
        for (int64_t index = 0; output->wanted && index < output->slabs.count; index++) {
            slab part = slab_at(&output->slabs, index);
            step_run_slab(planned,
                          &(slab_task){.output = slot,
                                       .slab = part,
                                       .target = (double *)outputs[slot].data + part.offset,
                                       .operands = &(step_operands){.inputs = values},
                                       .space = &opened.space});
        }
    }
    test_workspace_close(&opened);
    for (int slot = 0; slot < MOST_INPUTS; slot++)
        if (values[slot])
            guarded_free(&inputs[slot]);
}

static void compare(const step *planned, int slot, const guarded *actual, const guarded *expected) {
    const step_output *output = &planned->outputs[slot];
    if (output->dtype == DTYPE_I64) {
        assert_memory_equal(actual->data, expected->data, expected->bytes);
        return;
    }
    for (int64_t i = 0; i < shape_count(&output->shape); i++) {
        double difference =
            scalar_load(actual->data, DTYPE_F64, i) - scalar_load(expected->data, DTYPE_F64, i);
        if (!(fabs(difference) < 1e-9))
            fail_msg("%s, output %d %s in slabs of %zu: element %ld is off by %g",
                     planned->op->name, slot, shape_text(&output->shape).text, slab_elements,
                     (long)i, difference);
    }
}

/* Gives the first output's shape. */
static shape check_cuts(const op_def *op, json_t *params, const shape inputs[MOST_INPUTS],
                        pool *workers) {
    static const size_t sizes[] = {1, 2, 5, 11, 37, 130, 400};
    guarded whole[MAX_OUTPUT_PORTS], cut[MAX_OUTPUT_PORTS];
    memory_region memory = {0};
    slab_elements = 0;
    step *uncut = plan(&memory, op, params, inputs);
    run(uncut, workers, whole);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        slab_elements = sizes[i];
        step *planned = plan(&memory, op, params, inputs);
        assert_true(i > 0 || planned->outputs[0].slabs.count > 1);
        run(planned, workers, cut);
        for (int slot = 0; slot < uncut->output_count; slot++) {
            if (planned->outputs[slot].wanted)
                compare(planned, slot, &cut[slot], &whole[slot]);
            guarded_free(&cut[slot]);
        }
    }
    shape result = uncut->outputs[0].shape;
    for (int slot = 0; slot < uncut->output_count; slot++)
        guarded_free(&whole[slot]);
    region_free(&memory);
    return result;
}

static const op_def *op_with_suffix(const char *name, const char *suffix) {
    char full[64];
    snprintf(full, sizeof full, "%s%s", name, suffix);
    return op_find(full, NULL);
}

static void every_cut_gives_the_same_values(void **state) {
    (void)state;
    kernels_init(ISA_AVX512);
    pool *workers = pool_create(1);
    for (const slab_case *one = cases; one < cases + COUNT_OF(cases); one++) {
        json_t *params = parse_params(one->params);
        const shape *inputs = one->inputs;
        shape output = check_cuts(op_find(one->op, NULL), params, inputs, workers);
        const op_def *backward = op_with_suffix(one->op, "_backward");
        shape given[MOST_INPUTS] = {output};
        for (int slot = 1; backward && slot < op_input_count(backward); slot++)
            given[slot] = inputs[slot - 1];
        if (backward && backward->family->run_slab)
            check_cuts(backward, params, given, workers);
        const op_def *twice = op_with_suffix(one->op, "_double_backward");
        if (twice)
            check_cuts(twice, params, (shape[MOST_INPUTS]){inputs[0], inputs[0]}, workers);
        json_decref(params);
    }
    pool_destroy(workers);
}

static void slabs_are_whole_items_of_bounded_size(void **state) {
    (void)state;
    slab_elements = 0;
    static const struct {
        shape grid;
        bool costly_items;
        int64_t count, largest;
    } cuts[] = {
        {{3, {64, 4, 1 << 20}}, true, 64, 4 << 20},
        {{3, {2, 16, 1 << 20}}, true, 2, 16 << 20},
        {{3, {2, 16, 1 << 20}}, false, 8, 4 << 20},
        {{3, {1, 24, 1 << 20}}, true, 2, 12 << 20},
        {{3, {1, 1, 1LL << 40}}, true, 1 << 16, 16 << 20},
        {{2, {0, 5}}, false, 0, 0},
        {{0}, false, 1, 1},
    };
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        slab_cut cut = slab_cut_make(&cuts[i].grid, sizeof(float), cuts[i].costly_items);
        assert_int_equal(cut.count, cuts[i].count);
        assert_int_equal(cut.largest, cuts[i].largest);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_cut_gives_the_same_values),
                                       cmocka_unit_test(slabs_are_whole_items_of_bounded_size)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
