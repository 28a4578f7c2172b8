#include "server/routes/classification.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "graph/model.h"
#include "jobs/ranking.h"
#include "server/routes/pipeline.h"

/* The encoder sees strings as a tensor of bytes, which is empty if they go as JSON. */
typedef struct {
    inference_output *asked; /* NULL unless it is classified. */
    ranking ranks;
    text_buffer strings;
    span values;
} answered_output;

typedef struct {
    size_t count, next;
    tensor_info *infos;
    answered_output outputs[];
} answer;

bool asks_for_classes(const inference_request *asked) {
    for (size_t i = 0; i < asked->output_count; i++)
        if (asked->outputs[i].classes > 0)
            return true;
    return false;
}

static void free_answer(void *context) {
    answer *self = context;
    for (size_t i = 0; i < self->count; i++) {
        free(self->outputs[i].ranks.best);
        free(self->outputs[i].strings.data);
    }
    free(self->infos);
    free(self);
}

static bool plan_rankings(request *req, answer *self, const job_summary *summary,
                          inference_request *asked, error *err) {
    size_t bytes = 0;
    for (size_t i = 0; i < self->count; i++) {
        const tensor_info *info = &summary->outputs[i];
        answered_output *output = &self->outputs[i];
        self->infos[i] = *info;
        for (size_t k = 0; k < asked->output_count; k++)
            if (asked->outputs[k].classes > 0 && strcmp(asked->outputs[k].name, info->name) == 0)
                output->asked = &asked->outputs[k];
        if (!output->asked)
            continue;
        output->ranks = (ranking){info, config_of_output(summary->config, info->name),
                                  .wanted = output->asked->classes};
        output->ranks.config.softmax = false;
        if (!ranking_plan(&output->ranks, err))
            return false;
        bytes = size_add(bytes, ranking_bytes(&output->ranks));
    }
    return request_reserve(req, size_mul(bytes, 2), err);
}

static void add_class(answered_output *output, const ranked_class *one, text_buffer *item) {
    char numbers[64];
    const char *label = ranking_label(&output->ranks, one);
    snprintf(numbers, sizeof numbers, "%.*g:%" PRId64 "%s",
             dtype_size(output->ranks.output->dtype) > sizeof(float) ? 17 : 9, one->score,
             one->index, label ? ":" : "");
    item->size = 0;
    text_add(item, numbers);
    text_add(item, label ? label : "");
    text_buffer *strings = &output->strings;
    if (output->asked->binary) {
        text_add_bytes(strings,
                       (span){(char *)&(uint32_t){(uint32_t)item->size}, sizeof(uint32_t)});
        text_add_bytes(strings, (span){item->data, item->size});
        return;
    }
    text_add_bytes(item, (span){"", 1});
    text_add(strings, one > output->ranks.best ? "," : "");
    text_add_string(strings, item->failed ? "" : item->data);
}

/* As in Triton, a lone item has a batch axis only if the model's config says that it batches. */
static bool write_strings(answered_output *output, tensor_info *info, bool batches, error *err) {
    const ranking *ranks = &output->ranks;
    text_buffer item = {0}, *strings = &output->strings;
    const bool is_binary = output->asked->binary;
    text_add(strings, is_binary ? "" : "[");
    for (int64_t i = 0; i < ranks->layout.items * ranks->count; i++)
        add_class(output, &ranks->best[i], &item);
    text_add(strings, is_binary ? "" : "]");
    free(item.data);
    output->asked->strings = (span){strings->data, strings->size};
    output->asked->strings_shape = batches || ranks->layout.items != 1
                                       ? (shape){2, {ranks->layout.items, ranks->count}}
                                       : (shape){1, {ranks->count}};
    output->values = is_binary ? output->asked->strings : (span){0};
    *info = (tensor_info){info->name, DTYPE_U8, {1, {(int64_t)output->values.size}}};
    return !(item.failed || strings->failed) || FAIL_OUT_OF_MEMORY(err);
}

static bool classify(answer *self, job *done, checkpoint *point, error *err) {
    const bundle *model = job_summarize(done)->model;
    const bool batches = model && model_is_batched(bundle_contents(model));
    for (size_t i = 0; i < self->count; i++) {
        answered_output *output = &self->outputs[i];
        if (shape_count(&self->infos[i].shape) > 0 && !job_next(done, &output->values, err))
            return false;
        if (output->asked && !(ranking_compute(&output->ranks, output->values.data, point, err) &&
                               write_strings(output, &self->infos[i], batches, err)))
            return false;
    }
    return true;
}

static bool next_values(void *context, span *values, error *err) {
    (void)err;
    answer *self = context;
    do
        *values = self->outputs[self->next++].values;
    while (values->size == 0);
    return true;
}

bool reply_with_classes(request *req, job *planned, inference_request *asked,
                        encoder_options encoding, error *err) {
    const job_summary *summary = job_summarize(planned);
    answer *self = calloc(1, sizeof *self + summary->output_count * sizeof(answered_output));
    if (!self)
        return FAIL_OUT_OF_MEMORY(err);
    request_defer(req, free_answer, self);
    encoding.tensor_count = self->count = summary->output_count;
    if (!(encoding.tensors = self->infos = calloc(self->count, sizeof *self->infos)))
        return FAIL_OUT_OF_MEMORY(err);
    if (!plan_rankings(req, self, summary, asked, err) || !pipeline_compute(req, err))
        return false;
    const bool classified = classify(self, planned, request_begin_serial(req), err);
    return request_end_serial(req, classified, err) &&
           reply_encoder(req, &encoding, (value_source){next_values, self}, true, err) &&
           reply_encoded(req, err);
}
