/* Finds a file's opset, and lists the operators that convd lacks. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "graph/onnx/read.h"

enum { DEFAULT_SINCE = 7 };

static bool is_standard(const char *domain) {
    return !domain[0] || strcmp(domain, "ai.onnx") == 0;
}

static const char *domain_of(const Pb__Node *node) {
    return is_standard(node->domain) ? "" : node->domain;
}

const onnx_operator *onnx_operator_of(const Pb__Node *node) {
    return onnx_operator_find(domain_of(node), node->op_type);
}

static int since(const onnx_operator *op) {
    return op->since ? op->since : DEFAULT_SINCE;
}

static int compare_operators(const void *left, const void *right) {
    const Pb__Node *a = *(const Pb__Node *const *)left, *b = *(const Pb__Node *const *)right;
    const int order = strcmp(domain_of(a), domain_of(b));
    return order ? order : strcmp(a->op_type, b->op_type);
}

static void list_operator(const Pb__Node *node, size_t count, int opset, error *err) {
    const char *domain = domain_of(node);
    const onnx_operator *newer = onnx_operator_of(node);
    error_append(err, "%.40s%s%.40s (%zu", domain, domain[0] ? "." : "", node->op_type, count);
    if (newer)
        error_append(err, ", in opset %d: it needs %d or later", opset, since(newer));
    error_append(err, ")");
}

static bool refuse_operators(const Pb__Node **nodes, size_t count, int opset, error *err) {
    enum { LONGEST_ITEM = 160 };
    qsort(nodes, count, sizeof(Pb__Node *), compare_operators);
    (void)FAIL_MODEL(err, "the model has operators that convd doesn't support: ");
    size_t unlisted = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && compare_operators(&nodes[first], &nodes[end]) == 0)
            end++;
        if (strlen(err->detail) + LONGEST_ITEM > sizeof err->detail) {
            unlisted++;
            continue;
        }
        error_append(err, "%s", first > 0 ? ", " : "");
        list_operator(nodes[first], end - first, opset, err);
    }
    if (unlisted > 0)
        error_append(err, ", and %zu more", unlisted);
    return false;
}

bool onnx_read_operators(const onnx_reader *self, const Pb__Model *file) {
    int opset = 0;
    for (size_t i = 0; i < file->n_opset_import; i++)
        if (is_standard(file->opset_import[i]->domain))
            opset = (int)clamp_i64(file->opset_import[i]->version, 0, INT32_MAX);
    self->out->onnx->opset = opset;
    const Pb__Node **lacking =
        onnx_take(self->out, self->graph->n_node, sizeof(Pb__Node *), self->err);
    if (!lacking)
        return false;
    size_t count = 0;
    for (size_t i = 0; i < self->graph->n_node; i++) {
        const onnx_operator *op = onnx_operator_of(self->graph->node[i]);
        if (op && opset == 0)
            return FAIL(self->err, ERR_MALFORMED_BODY, "model",
                        "the ONNX file names no opset; it may have been cut short");
        if (!op || opset < since(op))
            lacking[count++] = self->graph->node[i];
    }
    return count == 0 || refuse_operators(lacking, count, opset, self->err);
}
