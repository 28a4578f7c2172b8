#include "codec/selection.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/text.h"

static bool select_named(selection *out, const inference_output *wanted, error *err) {
    const inference_output *asked = out->options->inference->request->outputs;
    for (size_t i = 0; i < out->count; i++)
        if (!strcmp(asked[i].name, wanted->name))
            return FAIL(err, ERR_INVALID_PARAM, "outputs", "the output \"%.100s\" is named twice",
                        wanted->name);
    const tensor_info *tensors = out->options->tensors;
    for (size_t i = 0; i < out->options->tensor_count; i++) {
        if (!strcmp(tensors[i].name, wanted->name)) {
            out->outputs[out->count++] = (selected_output){
                &tensors[i], wanted->binary, .classified = wanted->classes ? wanted : NULL};
            return true;
        }
    }
    nearest_name search = {.given = wanted->name};
    for (size_t i = 0; i < out->options->tensor_count; i++)
        nearest_name_offer(&search, tensors[i].name);
    return FAIL(err, ERR_INVALID_PARAM, "outputs",
                "there is no output \"%.100s\"; the nearest is \"%.100s\"", wanted->name,
                search.best ? search.best : "");
}

bool selection_init(selection *out, const encoder_options *options, value_source source,
                    error *err) {
    const inference_request *request = options->inference->request;
    *out = (selection){.options = options, .source = source};
    out->outputs = calloc(max_size(options->tensor_count, 1), sizeof *out->outputs);
    if (!out->outputs)
        return FAIL_OUT_OF_MEMORY(err);
    for (size_t i = 0; i < request->output_count; i++)
        if (!select_named(out, &request->outputs[i], err))
            return false;
    for (size_t i = 0; request->output_count == 0 && i < options->tensor_count; i++)
        out->outputs[out->count++] =
            (selected_output){&options->tensors[i], .binary = request->binary_by_default};
    for (size_t i = 0; i < out->count; i++)
        out->binary_count += out->outputs[i].binary;
    return true;
}

void selection_free(selection *chosen) {
    free(chosen->outputs);
    free(chosen->runs);
}

static bool gather_run(selection *chosen, size_t *gathered, error *err) {
    size_t count = chosen->run_count;
    bool is_full = !chosen->runs || (count & (count - 1)) == 0;
    if (is_full) {
        span *runs = reallocarray(chosen->runs, max_size(2 * count, 1), sizeof *runs);
        if (!runs)
            return FAIL_OUT_OF_MEMORY(err);
        chosen->runs = runs;
    }
    span *run = &chosen->runs[chosen->run_count++];
    if (!chosen->source.next(chosen->source.context, run, err))
        return false;
    *gathered += run->size;
    return true;
}

static bool gather(selection *chosen, error *err) {
    for (size_t i = 0; i < chosen->options->tensor_count; i++) {
        const tensor_info *tensor = &chosen->options->tensors[i];
        size_t first_run = chosen->run_count, bytes = shape_bytes(&tensor->shape, tensor->dtype);
        for (size_t got = 0; got < bytes;)
            if (!gather_run(chosen, &got, err))
                return false;
        for (size_t k = 0; k < chosen->count; k++) {
            if (chosen->outputs[k].tensor == tensor) {
                chosen->outputs[k].first_run = first_run;
                chosen->outputs[k].end_run = chosen->run_count;
            }
        }
    }
    return true;
}

static bool next_reordered(void *context, span *values, error *err) {
    selection *chosen = context;
    if (!chosen->runs && !gather(chosen, err))
        return false;
    for (; chosen->runs && chosen->turn < 2 * chosen->count;
         chosen->turn++, chosen->runs_given = 0) {
        const selected_output *output = &chosen->outputs[chosen->turn % chosen->count];
        bool binary_turn = chosen->turn >= chosen->count;
        if (output->binary == binary_turn &&
            output->first_run + chosen->runs_given < output->end_run) {
            *values = chosen->runs[output->first_run + chosen->runs_given++];
            return true;
        }
    }
    return FAIL(err, ERR_INTERNAL, NULL, "values were asked for after the last");
}

value_source selection_source(selection *chosen) {
    bool in_order = chosen->options->inference->request->output_count == 0 ||
                    chosen->options->tensor_count == 1;
    return in_order ? chosen->source : (value_source){next_reordered, chosen};
}

void selection_rewind(selection *chosen) {
    chosen->turn = chosen->runs_given = 0;
}
