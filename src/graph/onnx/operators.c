/* The lowering table. Each family is a file under operators/, whose rows end with an empty one. */
#include <string.h>

#include "graph/onnx/lowering.h"

#define FAMILY(name) extern const onnx_operator onnx_##name##_operators[];
#include "graph/onnx/operators.def"

static const onnx_operator *const families[] = {
#define FAMILY(name) onnx_##name##_operators,
#include "graph/onnx/operators.def"
};

const onnx_operator *onnx_operator_find(const char *domain, const char *name) {
    for (size_t i = 0; !domain[0] && i < COUNT_OF(families); i++)
        for (const onnx_operator *row = families[i]; row->name; row++)
            if (strcmp(row->name, name) == 0)
                return row;
    return NULL;
}
