/* What an op declares. To add one, define an op_family in a file under ops/family/ and give it a
 * row in ops/table.def. An elementwise op is just a row of kernels/elementwise/table.def. */
#ifndef CONVD_OPS_OP_H
#define CONVD_OPS_OP_H

#include "device/work.h"
#include "ops/catalog.h"
#include "ops/step.h"

enum { MAX_INPUT_PORTS = 8, MAX_OUTPUT_PORTS = 5, MAX_LIST_ITEMS = 4096 };

/* An input or an output. By default it is one dense, row-major tensor of the step's float type. */
typedef struct {
    const char *name;
    const char *about;
    bool optional;
    bool is_list;      /* Only the last port can be. */
    bool is_index;     /* int64, whatever the step's dtype. */
    bool any_dtype;    /* Integers and bool too. */
    bool converts;     /* Any dtype, even beside a step of another, which is then the wider. */
    bool may_be_index; /* A request's integers stay int64, and not the job's dtype. */
    bool no_gradient;  /* Asking for one through this input is an error. */
    unsigned layouts;  /* The LAYOUT_ bits of those that the kernel takes too. */
    /* An input's shape in the op's example, such as "1 2 4*", where the starred size is repeated
     * for each spatial axis, and a leading + asks for positive values. NULL leaves the input out.
     */
    const char *example;
} op_port;

typedef struct backprop backprop;

/* What the 1-D, 2-D and 3-D forms of an op share. Lists end at their first empty entry. */
typedef struct {
    const char *summary;
    op_port inputs[MAX_INPUT_PORTS];
    const param_def *params[MAX_PARAMS]; /* Besides dtype, algorithm and outputs. */
    op_port outputs[MAX_OUTPUT_PORTS];
    const char *example_params; /* A JSON object, or NULL. */
    size_t state_size;

    /* The shape rule. It validates in constant time, sets `flops`, and calls step_set_output for
     * each output that is `wanted`: those that were asked for, or else those that aren't optional.
     */
    bool (*infer)(step *self, error *err);

    /* The kernel is either of these, or both if they give the same bytes. `run` writes every wanted
     * output whole, and is never called if all are empty. `run_slab` lets a large result stream. */
    bool (*run)(const step *self, const step_operands *operands, const workspace *space,
                error *err);
    void (*run_slab)(const step *self, const slab_task *task);

    /* The gradient rule, which every op with a float result has: see ops/gradient.h. */
    void (*gradient)(backprop *self);

    /* The rest are optional. */
    op_traits traits;
    bool convolves;      /* It has a filter, and takes every algorithm. */
    unsigned algorithms; /* A bit for each other that it takes, besides auto and reference. */
    struct {
        elementwise_function function;
        double constants[FUNCTION_PARAMS]; /* In place of the params that the op lacks. */
        bool clamps;                       /* The function is x, clamped to p and q. */
    } elementwise;

    /* Settles what depends on the strides. */
    bool (*plan)(step *self, error *err);
    /* Runs before the first slab, since `run_slab` can't fail. */
    bool (*check_values)(const step *self, const step_operands *operands, team *crew, error *err);
    /* Gives a view's outputs their strides and offsets from the input's. Without it the view is
     * a reshape. */
    void (*view)(step *self);
    /* Makes the form that the plan's `packing` describes. */
    void (*pack)(const step *self, const void *input, void *packed, const workspace *space);
    /* The op on a GPU, where `plan` is not called. */
    void (*device_commands)(const step *self, const step_operands *operands, device_work *work);
    bool (*device_check)(const step *self, const step_operands *operands, const workspace *space,
                         error *err);
} op_family;

struct op_def {
    const char *name;
    const op_family *family;
    int axes; /* Spatial axes, where the name fixes them; else 0. */
};

/* Ops that only passes add. A copy gives its input other strides, and the other two move it to the
 * GPU and back. */
extern const op_def copy_op, upload_op, download_op;

/* Ops that requests add. Both give their input the dtype that their param `to` numbers, rounding
 * and saturating. The second first stretches its values to that type's range. */
extern const op_def convert_op, stretch_op;

/* Of its ports. */
int op_input_count(const op_def *op);
int op_output_count(const op_def *op);

const op_port *op_input_port(const op_def *op, int slot);
const op_port *op_output_port(const op_def *op, int slot);

/* A port's name, and for an item of a list its number too, as in "tensors.0". */
typedef struct {
    char text[48];
} slot_name;

slot_name op_input_name(const op_def *op, int slot);
slot_name op_output_name(const op_def *op, int slot);

/* -1 if the op has none of that name. Then `err`, unless NULL, says what may have been meant. */
int op_input_slot(const op_def *op, const char *name, error *err);
int op_output_slot(const op_def *op, const char *name, error *err);

/* Whether the name that gave this slot is that of a whole list, and not of its first item. */
bool op_names_list(const op_def *op, int slot, const char *name);

/* The op's own params, then the common ones; NULL past the last. */
const param_def *op_param_at(const op_def *op, int index);
/* NULL, and `err` as above, if the op has none of that name. */
const param_def *op_param(const op_def *op, const char *name, error *err);

static inline bool op_takes_algorithm(const op_def *op, conv_algorithm algorithm) {
    return op->family->convolves || op->family->algorithms & 1U << algorithm ||
           algorithm == ALGORITHM_AUTO || algorithm == ALGORITHM_REFERENCE;
}

/* For shape rules. */

/* Declares an output's shape. Its dtype is the step's, or int64 for an index, unless the rule then
 * sets another. Its slabs are boxes of that shape, or of another `grid` over the same elements. */
bool step_set_output(step *self, int output, const shape *of, error *err);
void step_cut_output(step *self, int output, const shape *grid, bool costly_items);

/* For an op whose only output port is a list. All its items are wanted. */
bool step_set_output_count(step *self, int count, error *err);

/* Refuses a tensor that is too large to index, even were its empty axes filled. */
bool check_indexable(const char *name, const shape *of, error *err);

/* Reads a PARAM_INTEGERS whose items are not negative. */
bool shape_from_param(const param_value *value, shape *out, error *err);

/* Reads a PARAM_INTEGER that names one of `rank` axes, from the end if it is negative. */
bool axis_from_param(const step *self, const param_def *def, int rank, int *axis, error *err);
/* The same for one item of any param. */
bool axis_from_number(const param_def *def, int64_t given, int rank, int *axis, error *err);

/* For a step of integers or bool that its op can't do. Always false. */
bool refuse_integers(const step *self, error *err);

/* Refuses an input whose shape is not `expected`, which `source` explains. */
bool check_input_shape(const step *self, int input, const shape *expected, const char *source,
                       error *err);

/* The shape to which two others broadcast, as in NumPy; false if there is none. */
bool shape_broadcast(const shape *a, const shape *b, shape *out);

/* FAIL with ERR_INVALID_SHAPE and the field of the step's input. */
#define FAIL_SHAPE(err, self, input, ...)                  \
    (error_set(err, ERR_INVALID_SHAPE, NULL, __VA_ARGS__), \
     error_set_field(err, "inputs.%s", op_input_name((self)->op, input).text), false)

/* For kernels. */

/* An input under its strides, broadcast to `rank` axes. */
tensor_view step_input_view(const step *self, const step_operands *operands, int input, int rank);

/* Where a slab starts in its output, in elements. */
int64_t step_slab_start(const step *self, int output, const slab *of);

/* The step's epilogue on these operands. `room` must last as long as the result. */
epilogue step_bind_epilogue(const step *self, const step_operands *operands,
                            elementwise_epilogue *room);

#endif
