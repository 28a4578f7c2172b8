/* Turns an ONNX operator into ops. To add one, give it a row in a file under operators/.
 *
 * The helpers do nothing once one has failed, and then give NULL, false or a fallback. So a
 * lowering needs a check only before it looks into a value. */
#ifndef CONVD_GRAPH_ONNX_LOWERING_H
#define CONVD_GRAPH_ONNX_LOWERING_H

#include "graph/onnx/model.h"

/* One node, for one set of shapes. */
typedef struct {
    graph *graph;
    const onnx_node *node;
    int opset;
    graph_value **inputs; /* NULL for one that is absent, up to the most that the operator has. */
    int input_count;
    graph_value **outputs; /* The lowering sets at least those that onnx_wants. */
    error *err;

    struct {
        const onnx_graph *whole;
        const bool *needed; /* By the number of a value. */
        const char *origin;
        int64_t folding_left;
    } held; /* The front end's own. */
} lowering;

struct onnx_operator {
    const char *name;
    bool (*lower)(lowering *self);
    int least_inputs, most_inputs; /* The least may not be absent. */
    /* All that `lower` honours, in any opset, such as "axis:i alpha:f pads:I mode:s=edge|wrap". The
     * types are i, f, s and t (a tensor), and I and F for lists. A ! in place of the colon makes
     * one required. Any other attribute, type or word is refused before `lower` is called. */
    const char *attributes;
    const char *op;     /* For a `lower` that several operators share. */
    int most_outputs;   /* 0 means 1. */
    unsigned constants; /* A bit for each input whose values `lower` must know. */
    int since;          /* The first opset in which it has this meaning; 0 means 7. */
    bool reads_only_shapes;
    /* The types that it takes and gives, such as "ti>0", checked before `lower` is called. There is
     * a letter for each input, and after the > for each output. The last of each repeats.
     *     Inputs:   x any, t any that the other t's have, F a float, f a float that the other f's
     *               have, p also a narrow integer if values are only picked, i an index, b bool.
     *     Outputs:  a digit for that input's, i int64, b bool, m a mask, and from the attributes,
     *               c `to`, s `stash_type`, v the value's.
     * NULL means "f>0". */
    const char *types;
};

/* `domain` is "" for the standard operators. NULL if there is none. */
const onnx_operator *onnx_operator_find(const char *domain, const char *name);

/* Refusing. Both give false. The first is for what no size of input can mend. */
bool onnx_refuse(lowering *self, const char *format, ...) PRINTF_LIKE(2, 3);
bool onnx_refuse_shape(lowering *self, const char *format, ...) PRINTF_LIKE(2, 3);

static inline bool onnx_ok(const lowering *self) {
    return !self->graph->failed;
}

bool onnx_wants(const lowering *self, int output);

/* Sets output 0, for `return onnx_give(...)`. */
bool onnx_give(lowering *self, graph_value *result);

/* Attributes. */

/* NULL if the node has none of that name. */
const onnx_attribute *onnx_attribute_find(const onnx_node *node, const char *name);

int64_t onnx_int(const lowering *self, const char *name, int64_t fallback);
double onnx_float(const lowering *self, const char *name, double fallback);
const char *onnx_word(const lowering *self, const char *name, const char *fallback);

/* One of `rank` axes, from the end if `given` is negative. 0 on failure. */
int onnx_axis(lowering *self, int64_t given, int rank);

/* The dtype of one of ONNX's type numbers. DTYPE_NONE, with `err`, if convd has none. */
dtype onnx_dtype(int64_t number, error *err);

/* Constants. */

/* Whether its values can be read now. They always can for an input among the `constants`. */
static inline bool onnx_is_known(const graph_value *any) {
    return any && (any->data || any->stored);
}

/* Element `index`, in row-major order, of a value that is known. */
double onnx_known_number(const graph_value *known, int64_t index);

/* `items` is NULL if the list was not given, or on failure. */
typedef struct {
    const int64_t *items;
    int count;
} integer_list;

typedef struct {
    const double *items;
    int count;
} number_list;

enum { NO_INPUT = -1 };

/* The attribute of that name (which may be NULL), or else the input that later opsets have in its
 * place. */
integer_list onnx_integers(lowering *self, const char *attribute, int input);
number_list onnx_numbers(lowering *self, const char *attribute, int input);

/* A bit for each of these axes, none of which may be repeated. */
unsigned onnx_axes(lowering *self, integer_list axes, int rank);

/* A row-major constant, from values of the type `from`. */
graph_value *onnx_literal(lowering *self, dtype type, const shape *of, const void *values,
                          dtype from);
graph_value *onnx_scalar(lowering *self, dtype type, double number);
/* Multiples of `stride`, in an int64 tensor of this shape. */
graph_value *onnx_counting(lowering *self, const shape *of, int64_t stride);

/* Zeroed memory that lasts as long as the graph. It counts as constant folding. */
void *onnx_allocate(lowering *self, int64_t count, size_t size);

/* Adding nodes. */

/* A param: a word, a list of integers or of numbers, or else a number. One with no name is skipped.
 */
typedef struct {
    const char *name, *word;
    const int64_t *items;
    const double *numbers;
    int count;
    double number;
} onnx_param;

#define WORD(param, text) \
    { .name = (param), .word = (text) }
#define NUMBER(param, value) \
    { .name = (param), .number = (value) }
#define NUMBERS(param, list, length) \
    { .name = (param), .numbers = (list), .count = (length) }
/* Padding takes a before and an after for each axis. */
#define INTEGERS(param, list, length) \
    { .name = (param), .items = (list), .count = (length) }
/* Or a boolean. */
#define INTEGER(param, value) INTEGERS(param, &(int64_t){value}, 1)

typedef struct {
    const char *op;
    graph_value *inputs[MAX_INPUT_PORTS];
    onnx_param params[MAX_PARAMS];
    int axes;                 /* Makes "conv" into "conv2d". Any but 1 to 3 is refused. */
    unsigned wanted;          /* As in a node_spec. */
    graph_value *const *list; /* In place of `inputs`. */
    int list_count;
} onnx_call;

/* Gives the outputs, by slot. Shape arithmetic and small constants are computed at once. */
graph_value *const *onnx_emit_all(lowering *self, const onnx_call *call);
graph_value *onnx_emit(lowering *self, const onnx_call *call);

/* EMIT(self, "add", {x, y}, {NUMBER("alpha", 2)}) gives output 0. */
#define EMIT(self, ...) onnx_emit(self, &(onnx_call){.op = __VA_ARGS__})
#define EMIT_ALL(self, ...) onnx_emit_all(self, &(onnx_call){.op = __VA_ARGS__})

/* These give their input if it needs no change. */
graph_value *onnx_reshape(lowering *self, graph_value *input, const shape *to);
graph_value *onnx_cast(lowering *self, graph_value *input, dtype to);
graph_value *onnx_narrow(lowering *self, graph_value *input, int axis, int64_t start,
                         int64_t length);

/* A `lower` that hands the inputs, in order, to the row's `op`. */
bool onnx_lower_directly(lowering *self);

#endif
