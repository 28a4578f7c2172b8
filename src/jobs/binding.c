#include "jobs/binding.h"

#include <string.h>

#include "jobs/file_binding.h"
#include "jobs/image_input.h"
#include "kernels/filter/filter.h"

static const bound_tensor *append(binding *self, bound_tensor found, error *err) {
    if (!wire_tensor_check_readable(found.tensor, err))
        return NULL;
    bound_tensor *added = region_take(&self->graph->memory, 1, sizeof *added, err);
    if (!added)
        return NULL;
    *added = found;
    added->is_index |= found.may_be_index && found.tensor->dtype >= DTYPE_BOOL;
    *(self->last ? &self->last->next : &self->first) = added;
    self->last = added;
    return added;
}

const bound_tensor *binding_add_reference(binding *self, const char *reference, bound_tensor wanted,
                                          error *err) {
    const char *slash = strchr(reference, '/');
    if (!slash) {
        error_set(err, ERR_INVALID_INPUT, NULL,
                  "a reference to a stored tensor has the form \"bundle/tensor\", but this is "
                  "\"%.128s\"; to send a file or values, use a form: curl -F NAME=@FILE",
                  reference);
        return NULL;
    }
    wanted.owner = bundles_hold(self->bundles, (span){reference, (size_t)(slash - reference)}, err);
    wanted.tensor = wanted.owner ? bundle_need(wanted.owner, slash + 1, err) : NULL;
    return wanted.tensor ? append(self, wanted, err) : NULL;
}

const bound_tensor *binding_add(binding *self, bound_tensor wanted, error *err) {
    const wire_tensor *given = wanted.tensor;
    const bound_tensor *added = NULL;
    if (given->encoding == VALUES_REF)
        added = binding_add_reference(self, given->ref, wanted, err);
    else if (given->encoding == VALUES_ABSENT && !self->request->plan_only)
        error_set(err, ERR_INVALID_INPUT, NULL,
                  "%.128s has a shape but no values, which only a plan allows: give it \"data\" or "
                  "\"base64\"",
                  given->name);
    else
        added = append(self, wanted, err);
    if (!added)
        error_set_field(err, "inputs.%s", given->name);
    return added;
}

static dtype dtype_of_types(const binding *self) {
    dtype widest = DTYPE_NONE;
    bool wide_integers = false;
    for (const bound_tensor *one = self->first; one; one = one->next) {
        dtype type = one->is_index ? DTYPE_NONE : one->tensor->dtype;
        if (!dtype_is_float(type))
            wide_integers |= dtype_size(type) >= 4;
        else if (widest == DTYPE_NONE || widest == type)
            widest = type;
        else
            widest = widest == DTYPE_F64 || type == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
    }
    if (widest != DTYPE_NONE)
        return widest;
    return wide_integers ? DTYPE_F64 : DTYPE_F32;
}

static dtype fit_integers(const binding *self, dtype type, bool stored, error *err) {
    for (const bound_tensor *one = self->first; one; one = one->next)
        if (!one->is_index && (one->owner != NULL) == stored &&
            !wire_tensor_fit_integers(one->tensor, &type, self->request->checkpoint, err))
            return DTYPE_NONE;
    return type;
}

dtype binding_least_dtype(const binding *self, error *err) {
    return fit_integers(self, dtype_of_types(self), true, err);
}

graph_value *binding_add_value(binding *self, const bound_tensor *one, dtype type, error *err) {
    graph *into = self->graph;
    if (one->owner)
        return graph_add_stored(into, one->owner, one->tensor, type, err);
    if (one->tensor->encoding == VALUES_FILE)
        return format_is_image(one->tensor->file->format)
                   ? binding_add_image(self, one, type, err)
                   : binding_add_file(self, one->tensor, binding_view(self), type, err);
    /* Samples enter as they are, so that a pass can hand them to a kernel that takes them. */
    const bool as_samples = dtype_is_sample(one->tensor->dtype) &&
                            one->tensor->encoding != VALUES_TEXT &&
                            (type == DTYPE_F32 || type == DTYPE_F64);
    graph_value *value = graph_add_input(
        into, (size_t)(one->tensor - self->request->message->tensors),
        as_samples ? one->tensor->dtype : type, &one->tensor->shape, !dtype_is_float(type), err);
    return value && as_samples ? graph_convert(into, &convert_op, value, type, err) : value;
}

bool binding_finish(binding *self, error *err) {
    graph *into = self->graph;
    if (into->dtype == DTYPE_NONE &&
        (into->dtype = fit_integers(self, into->least_dtype, false, err)) == DTYPE_NONE)
        return false;
    for (const bound_tensor *one = self->first; one; one = one->next) {
        *one->target = binding_add_value(self, one, one->is_index ? DTYPE_I64 : into->dtype, err);
        if (into->failed || !graph_pace(into, KIB / 4, err))
            return false;
    }
    return true;
}
