/* The C library's reader of an answer, fed in small pieces. It must find what the daemon's own
 * parser finds in the whole. */
#include "base/arith.h"
#include "fuzz/fuzz.h"
#include "library/result.h"
#include "library/tensor.h"

static int check_values(void *context, const convd_tensor *output, size_t first, size_t count,
                        const void *values) {
    const wire_tensor *known = context ? message_find(context, output->name) : NULL;
    size_t width = dtype_size((dtype)output->dtype);
    require(!context || known, "both find the same names");
    require(!known || memcmp(known->values.data + first * width, values, count * width) == 0,
            "both find the same values");
    return 0;
}

static convd_result *read_in_pieces(span answer, size_t step, result_reader reader) {
    failure fault = {0};
    reader.fault = &fault;
    while (answer.size > 0) {
        size_t size = min_size(step, answer.size);
        if (result_reader_take(&reader, answer.data, size) != 0)
            break;
        answer = span_after(answer, size);
    }
    convd_result *result = result_reader_finish(&reader);
    require(!result == (fault.detail[0] != '\0'), "there is a result or a reason");
    return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    span answer = {(const char *)data, size};
    message parsed;
    error err;
    message_options options = {"application/x-safetensors", .ignore_metadata_params = true};
    message *known = message_parse(&parsed, answer, &options, &err) ? &parsed : NULL;
    convd_result *outline = read_in_pieces(
        answer, size % 13 + 1, (result_reader){.callback = check_values, .context = known});
    /* Keeping the values takes as much memory as the header claims, so only a whole one is tried.
     */
    convd_result *kept = outline ? read_in_pieces(answer, size % 7 + 1, (result_reader){0}) : NULL;
    require(!outline == !kept, "streaming and keeping accept the same");
    require(!known || !kept || convd_result_count(kept) == known->tensor_count,
            "both find as many");
    for (size_t i = 0; kept && i < convd_result_count(kept); i++) {
        const convd_tensor *tensor = convd_result_at(kept, i);
        check_values(known, tensor, 0, tensor_bytes(tensor) / dtype_size((dtype)tensor->dtype),
                     tensor->data);
    }
    convd_result_free(outline);
    convd_result_free(kept);
    message_free(&parsed);
    return 0;
}
