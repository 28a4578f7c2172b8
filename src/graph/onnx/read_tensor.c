/* Reads an ONNX file's tensors, attributes and types. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "graph/onnx/read.h"
#include "tensor/cast.h"

dtype onnx_dtype(int64_t number, error *err) {
    static const struct {
        dtype dtype;
        const char *name;
    } types[] = {[1] = {.dtype = DTYPE_F32}, {.dtype = DTYPE_U8},        {.dtype = DTYPE_I8},
                 {.dtype = DTYPE_U16},       {.dtype = DTYPE_I16},       {.dtype = DTYPE_I32},
                 {.dtype = DTYPE_I64},       {.name = "string"},         {.dtype = DTYPE_BOOL},
                 {.dtype = DTYPE_F16},       {.dtype = DTYPE_F64},       {.dtype = DTYPE_U32},
                 {.dtype = DTYPE_U64},       {.name = "complex64"},      {.name = "complex128"},
                 {.dtype = DTYPE_BF16},      {.name = "float8e4m3fn"},   {.name = "float8e4m3fnuz"},
                 {.name = "float8e5m2"},     {.name = "float8e5m2fnuz"}, {.name = "uint4"},
                 {.name = "int4"},           {.name = "float4e2m1"},     {.name = "float8e8m0"}};
    const size_t row = number > 0 && number < (int64_t)COUNT_OF(types) ? (size_t)number : 0;
    if (types[row].name)
        (void)FAIL_MODEL(err, "the type %s is not supported", types[row].name);
    else if (row == 0)
        (void)FAIL_MODEL(err, "the type number %" PRId64 " is not supported", number);
    return types[row].dtype;
}

static bool check_rank(size_t rank, error *err) {
    return rank <= MAX_RANK ||
           FAIL_MODEL(err, "it has %zu axes, but the limit on rank is %d", rank, MAX_RANK);
}

bool onnx_read_type(const Pb__Type *given, onnx_port *port, error *err) {
    port->shape.rank = FREE_RANK;
    if (!given || (!given->tensor_type && given->base.n_unknown_fields == 0))
        return true;
    const Pb__TensorType *tensor = given->tensor_type;
    if (!tensor)
        return FAIL_MODEL(err, "only tensors are supported, and not a sequence, a map, an optional "
                               "or a sparse tensor");
    if (tensor->elem_type && !(port->dtype = onnx_dtype(tensor->elem_type, err)))
        return false;
    if (!tensor->shape)
        return true;
    if (!check_rank(tensor->shape->n_dim, err))
        return false;
    port->shape.rank = (int)tensor->shape->n_dim;
    for (int axis = 0; axis < port->shape.rank; axis++) {
        const Pb__Dimension *size = tensor->shape->dim[axis];
        port->shape.dim[axis] =
            size->has_dim_value ? max_i64(size->dim_value, FREE_SIZE) : FREE_SIZE;
    }
    return true;
}

static const char *external_entry(const Pb__Tensor *given, const char *key) {
    for (size_t i = 0; i < given->n_external_data; i++)
        if (strcmp(given->external_data[i]->key, key) == 0)
            return given->external_data[i]->value;
    return NULL;
}

static bool read_external_size(const Pb__Tensor *given, const char *key, size_t *size, error *err) {
    const char *text = external_entry(given, key);
    if (!text)
        return true;
    char *end;
    errno = 0;
    const long long number = strtoll(text, &end, 10);
    *size = (size_t)number;
    return (end > text && !*end && !errno && number >= 0) ||
           FAIL_MODEL(err, "the %s of its external data is \"%.32s\"", key, text);
}

/* A location is only ever compared with the parts' names. An upload keeps no folder in those. */
static const onnx_part *find_part(const onnx_source *source, const char *location) {
    const char *slash = strrchr(location, '/');
    const onnx_part *found = NULL;
    for (const onnx_part *part = source->parts; part < source->parts + source->part_count; part++) {
        if (strcmp(part->name, location) == 0)
            return part;
        if (slash && strcmp(part->name, slash + 1) == 0)
            found = part;
    }
    return found;
}

static bool find_external(const onnx_reader *self, const Pb__Tensor *given, wire_tensor *tensor) {
    const char *location = external_entry(given, "location");
    if (!location)
        return FAIL_MODEL(self->err, "its external data has no location");
    if (!checkpoint_count(self->out->held.checkpoint, 16 * self->source->part_count, self->err))
        return false;
    const onnx_part *part = find_part(self->source, location);
    if (!part)
        return FAIL_MODEL(self->err,
                          "its values are external data, in the file \"%.200s\", which must be "
                          "uploaded with the model: curl -X PUT URL -F model=@MODEL.onnx -F "
                          "data=@FILE",
                          location);
    size_t offset = 0, length = shape_bytes(&tensor->shape, tensor->dtype);
    if (!read_external_size(given, "offset", &offset, self->err) ||
        !read_external_size(given, "length", &length, self->err))
        return false;
    if (size_add(offset, length) > part->bytes.size)
        return FAIL_MODEL(self->err,
                          "its values end at byte %zu of the external data \"%.200s\", which has "
                          "only %zu",
                          size_add(offset, length), location, part->bytes.size);
    tensor->values = (span){part->bytes.data + offset, length};
    return true;
}

/* Types that have no list of their own are in a wider one's, and 16-bit floats as their bits. */
static bool narrow(const onnx_reader *self, const void *list, size_t count, dtype wide,
                   wire_tensor *tensor) {
    const size_t size = dtype_size(tensor->dtype);
    if (tensor->dtype != wide) {
        void *values = onnx_take(self->out, count, size, self->err);
        if (!values)
            return false;
        cast_values(values, dtype_is_float(tensor->dtype) ? DTYPE_U16 : tensor->dtype, list, wide,
                    count);
        list = values;
    }
    tensor->values = (span){list, count * size};
    return true;
}

static bool find_values(const onnx_reader *self, const Pb__Tensor *given, wire_tensor *tensor) {
    if (given->data_location == LOCATION_EXTERNAL)
        return find_external(self, given, tensor);
    if (given->has_raw_data) {
        tensor->values = (span){(const char *)given->raw_data.data, given->raw_data.len};
        return true;
    }
    switch (tensor->dtype) {
    case DTYPE_F32:
        return narrow(self, given->float_data, given->n_float_data, DTYPE_F32, tensor);
    case DTYPE_F64:
        return narrow(self, given->double_data, given->n_double_data, DTYPE_F64, tensor);
    case DTYPE_I64:
        return narrow(self, given->int64_data, given->n_int64_data, DTYPE_I64, tensor);
    case DTYPE_U32:
    case DTYPE_U64:
        return narrow(self, given->uint64_data, given->n_uint64_data, DTYPE_U64, tensor);
    default:
        return narrow(self, given->int32_data, given->n_int32_data, DTYPE_I32, tensor);
    }
}

/* Even an empty tensor has an address. */
static span with_address(span values) {
    static const max_align_t nothing;
    return values.size > 0 ? values : (span){(const char *)&nothing, 0};
}

bool onnx_read_tensor(const onnx_reader *self, const Pb__Tensor *given, wire_tensor *tensor) {
    if (!(tensor->dtype = onnx_dtype(given->data_type, self->err)) ||
        !check_rank(given->n_dims, self->err))
        return false;
    if (given->segment)
        return FAIL_MODEL(self->err, "a tensor in segments is not supported");
    tensor->encoding = VALUES_BINARY;
    tensor->shape.rank = (int)given->n_dims;
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        if ((tensor->shape.dim[axis] = given->dims[axis]) < 0)
            return FAIL_MODEL(self->err, "it has the size %" PRId64, given->dims[axis]);
    if (!find_values(self, given, tensor))
        return false;
    tensor->values = with_address(tensor->values);
    const size_t bytes = shape_bytes(&tensor->shape, tensor->dtype);
    if (tensor->values.size != bytes)
        return FAIL_MODEL(self->err, "%s %s takes %zu bytes, but the file has %zu",
                          dtype_name(tensor->dtype), shape_text(&tensor->shape).text, bytes,
                          tensor->values.size);
    return check_indexable("its shape", &tensor->shape, self->err);
}

static wire_tensor list_of(const char *name, dtype type, int rank, const void *items,
                           size_t count) {
    return (wire_tensor){name,
                         type,
                         {rank, {(int64_t)count}},
                         VALUES_BINARY,
                         .values = with_address((span){items, count * dtype_size(type)})};
}

bool onnx_read_attribute(const onnx_reader *self, const Pb__Attribute *given, onnx_attribute *out) {
    const char *name = given->name;
    *out = (onnx_attribute){name, (attribute_type)given->type, given->s, .tensor.name = name};
    if (out->type == ATTRIBUTE_INT)
        out->tensor = list_of(name, DTYPE_I64, 0, &given->i, 1);
    else if (out->type == ATTRIBUTE_FLOAT)
        out->tensor = list_of(name, DTYPE_F32, 0, &given->f, 1);
    else if (out->type == ATTRIBUTE_INTS)
        out->tensor = list_of(name, DTYPE_I64, 1, given->ints, given->n_ints);
    else if (out->type == ATTRIBUTE_FLOATS)
        out->tensor = list_of(name, DTYPE_F32, 1, given->floats, given->n_floats);
    else if (out->type == ATTRIBUTE_TENSOR)
        return given->t ? onnx_read_tensor(self, given->t, &out->tensor)
                        : FAIL_MODEL(self->err, "the attribute %.64s has no tensor", name);
    return true;
}
