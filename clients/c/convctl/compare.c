/* convctl compare: checks someone else's result against the reference algorithm. */
#include <math.h>
#include <stdlib.h>

#include "convctl/order.h"
#include "convctl/process.h"
#include "library/tensor.h"
#include "tensor/convert.h"

typedef struct {
    wire_tensor *tensors; /* One whose name is NULL stands for the job's only output. */
    size_t count;
} claims;

static void add_claim(claims *all, wire_tensor tensor, const char *name) {
    all->tensors = allocated(reallocarray(all->tensors, all->count + 1, sizeof tensor));
    tensor.name = name;
    all->tensors[all->count++] = tensor;
}

static void read_claims(claims *all, assignment given, bool channels_last) {
    const input_file *file;
    wire_tensor *tensors;
    size_t count = 1;
    if (given.name) {
        tensors = input_file_pick(given.value, given.name, &file);
    } else {
        file = input_file_read(given.value, "the result");
        tensors = file->contents.tensors;
        count = file->contents.tensor_count;
    }
    if (count == 0)
        fail("%s holds no tensor", file->path);
    if (file->is_image && !channels_last)
        image_put_channels_first(tensors);
    for (size_t i = 0; i < count; i++)
        add_claim(all, tensors[i], given.name || file->is_bare ? given.name : tensors[i].name);
}

static void ask_for_reference(order *wanted, const claims *all) {
    if (!wanted->is_op)
        fail_usage("compare takes an op, not a graph");
    order_set(wanted, "algorithm", "reference");
    if (!order_has(wanted, "dtype"))
        order_set(wanted, "dtype", "float64");
    const char **names = lasting(all->count * sizeof *names);
    for (size_t i = 0; i < all->count; i++)
        if (!(names[i] = all->tensors[i].name))
            return;
    order_ask_for(wanted, names, all->count);
}

static const convd_tensor *counterpart(const convd_result *reference, const char *name) {
    if (!name && convd_result_count(reference) != 1)
        fail_usage("the job has several outputs, so say which a result is, as in --result %s=FILE",
                   convd_result_count(reference) ? convd_result_at(reference, 0)->name : "NAME");
    const convd_tensor *found =
        name ? convd_result_find(reference, name) : convd_result_at(reference, 0);
    if (!found)
        fail("the job has no output \"%s\"", name);
    return found;
}

/* The most that rounding to a 16-bit type changes a value by, relative to it. */
static double short_rounding(dtype type) {
    return type == DTYPE_F16 ? 0x1p-11 : type == DTYPE_BF16 ? 0x1p-8 : 0;
}

/* The bounds that the daemon's own algorithms keep to. */
static double usual_tolerance(dtype claimed, dtype reference) {
    if (!dtype_is_float(reference) || (claimed != DTYPE_NONE && !dtype_is_float(claimed)))
        return 0;
    if (claimed == DTYPE_F64 && reference == DTYPE_F64)
        return 1e-12;
    return 1e-4 + short_rounding(claimed) + short_rounding(reference);
}

typedef struct {
    double error; /* The largest. It is infinite where only one side is finite or NaN. */
    size_t index;
    double magnitude; /* The reference's largest finite one. */
} difference;

static difference measure(const double *claimed, const convd_tensor *reference) {
    difference found = {0};
    for (size_t i = 0, count = convd_tensor_count(reference); i < count; i++) {
        double exact = value_at(reference->data, (dtype)reference->dtype, i);
        if (isfinite(exact))
            found.magnitude = fmax(found.magnitude, fabs(exact));
        if (claimed[i] == exact || (isnan(claimed[i]) && isnan(exact)))
            continue;
        double gap = isnan(claimed[i] - exact) ? INFINITY : fabs(claimed[i] - exact);
        if (gap > found.error)
            found = (difference){gap, i, found.magnitude};
    }
    return found;
}

static bool check_claim(const invocation *call, wire_tensor claim, const convd_tensor *reference) {
    tensor_info info = tensor_info_of(reference);
    claim.name = info.name;
    if (!shape_equal(&claim.shape, &info.shape)) {
        printf("%s: DIFFERENT: the shape is %s, but should be %s\n", info.name,
               shape_text(&claim.shape).text, shape_text(&info.shape).text);
        return false;
    }
    double tolerance =
        option_number(call->line, OPTION_TOLERANCE, 0, usual_tolerance(claim.dtype, info.dtype));
    const double *claimed = tensor_values(&claim, DTYPE_F64);
    difference found = measure(claimed, reference);
    if (found.error == 0) {
        printf("%s: ok: every value is the same\n", info.name);
        return true;
    }
    /* An index that is nearly right is wrong. */
    bool agrees = dtype_is_float(info.dtype) && found.error <= tolerance * found.magnitude;
    shape place = shape_index(&info.shape, found.index);
    printf("%s: %s: the largest error is %.3g at %s, where %.9g should be %.9g\n", info.name,
           agrees ? "ok" : "DIFFERENT", found.error, shape_text(&place).text, claimed[found.index],
           value_at(reference->data, info.dtype, found.index));
    if (dtype_is_float(info.dtype))
        printf("  that is %.3g of the largest magnitude, %.3g; the tolerance is %.3g\n",
               found.error / found.magnitude, found.magnitude, tolerance);
    return agrees;
}

int command_compare(const invocation *call) {
    size_t given = call->line->given[OPTION_RESULT].count;
    if (given == 0)
        fail_usage("compare needs your result, as --result FILE or --result NAME=FILE");
    order *wanted = order_for_target(call->words);
    claims all = {0};
    for (size_t i = 0; i < given; i++)
        read_claims(&all, split_assignment(call->line->given[OPTION_RESULT].values[i]),
                    wanted->images.channels_last);
    ask_for_reference(wanted, &all);
    const convd_job *job = order_job(wanted, call->client, false);
    convd_result *reference;
    require_success(call->client, convd_run(call->client, wanted->target, job, &reference));
    bool agrees = true;
    for (size_t i = 0; i < all.count; i++)
        agrees &= check_claim(call, all.tensors[i], counterpart(reference, all.tensors[i].name));
    convd_result_free(reference);
    free(all.tensors);
    return agrees ? EXIT_SUCCESS : EXIT_DIFFERENT;
}
