#include "server/routes/top.h"

#include <stdlib.h>

#include "base/arith.h"
#include "codec/number.h"
#include "codec/slice.h"
#include "jobs/ranking.h"
#include "server/routes/pipeline.h"

static ranking ranking_of(const job_summary *summary, size_t output, int64_t count) {
    const tensor_info *info = &summary->outputs[output];
    return (ranking){info, config_of_output(summary->config, info->name), .wanted = count};
}

static void add_score(text_buffer *text, const ranking *of, const ranked_class *one) {
    const dtype type = of->output->dtype;
    char number[NUMBER_ROOM];
    const char *end = dtype_is_float(type) && type != DTYPE_F64
                          ? number_write_f32(number, (float)one->score)
                          : number_write_f64(number, one->score);
    text_add_bytes(text, span_between(number, end));
}

static void add_class(text_buffer *text, const ranking *of, const ranked_class *one) {
    text_add(text, "{\"index\":");
    text_add_count(text, (uint64_t)one->index);
    text_add(text, ",\"score\":");
    add_score(text, of, one);
    if (ranking_label(of, one)) {
        text_add(text, ",\"label\":");
        text_add_string(text, ranking_label(of, one));
    }
    text_add(text, "}");
}

static void add_ranking(text_buffer *text, const ranking *of) {
    text_add_string(text, of->output->name);
    text_add(text, ":[");
    for (int64_t item = 0; item < of->layout.items; item++) {
        text_add(text, item > 0 ? ",[" : "[");
        for (int64_t i = 0; i < of->count; i++) {
            text_add(text, i > 0 ? "," : "");
            add_class(text, of, &of->best[item * of->count + i]);
        }
        text_add(text, "]");
    }
    text_add(text, "]");
}

static bool add_rankings(text_buffer *text, job *done, int64_t count, checkpoint *point,
                         error *err) {
    const job_summary *summary = job_summarize(done);
    for (size_t i = 0; i < summary->output_count; i++) {
        ranking next = ranking_of(summary, i, count);
        span values = {0};
        const bool ranked =
            (shape_count(&next.output->shape) == 0 || job_next(done, &values, err)) &&
            ranking_plan(&next, err) && ranking_compute(&next, values.data, point, err);
        text_add(text, i > 0 ? "," : "");
        if (ranked)
            add_ranking(text, &next);
        free(next.best);
        if (!ranked)
            return false;
    }
    return true;
}

static bool reserve(request *req, const job_summary *summary, int64_t count, error *err) {
    size_t bytes = 0;
    for (size_t i = 0; i < summary->output_count; i++) {
        ranking next = ranking_of(summary, i, count);
        if (!ranking_plan(&next, err))
            return false;
        bytes = size_add(bytes, ranking_bytes(&next));
    }
    return request_reserve(req, bytes, err);
}

bool reply_with_top(request *req, job *planned, int64_t count, error *err) {
    if (!reserve(req, job_summarize(planned), count, err) || !pipeline_compute(req, err))
        return false;
    text_buffer text = {0};
    text_add(&text, "{\"top\":{");
    const bool ranked = add_rankings(&text, planned, count, request_begin_serial(req), err);
    if (!request_end_serial(req, ranked, err)) {
        free(text.data);
        return false;
    }
    text_add(&text, "}");
    if (job_summarize(planned)->is_profiled) {
        text_add(&text, ",\"profile\":");
        job_write_profile(planned, &text);
    }
    text_add(&text, "}");
    return reply_json_text(req, 200, text, err);
}
