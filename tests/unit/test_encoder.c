/* Writing responses, and inflating requests: the codec's two streams. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>
#include <zlib.h>

#include "base/arith.h"
#include "codec/encoder.h"
#include "codec/inflate.h"
#include "codec/slice.h"
#include "codec/text_buffer.h"

static const float floats[] = {1, 2.5F, -3, 4};
static const int64_t integers[] = {9007199254740993};
static const tensor_info tensors[] = {
    {"y", DTYPE_F32, {3, {2, 1, 2}}},
    {"\"\n", DTYPE_F16, {3, {2, 0, 3}}},
    {"i", DTYPE_I64, {0}},
};

/* The first tensor comes in two runs that split a row. */
static bool next_run(void *context, span *values, error *err) {
    const span runs[] = {
        {(const char *)floats, 12}, {(const char *)&floats[3], 4}, {(const char *)integers, 8}};
    size_t *given = context;
    if (*given >= COUNT_OF(runs))
        return FAIL(err, ERR_DEADLINE_EXCEEDED, NULL, "no more");
    *values = runs[(*given)++];
    return true;
}

static text_buffer encoded(encoder_options options) {
    options.tensors = tensors;
    options.tensor_count = COUNT_OF(tensors);
    error err;
    encoder *writer = encoder_create(&options, (value_source){next_run, &(size_t){0}}, &err);
    assert_non_null(writer);
    text_buffer text = {0};
    span piece;
    do {
        assert_true(encoder_next(writer, &piece, &err));
        text_add_bytes(&text, piece);
    } while (piece.size > 0);
    assert_true(encoder_length(writer) == text.size || encoder_length(writer) == LENGTH_UNKNOWN);
    encoder_free(writer);
    return text;
}

static void expect_text(text_buffer got, const char *head, span tail) {
    assert_int_equal(got.size, strlen(head) + tail.size);
    assert_memory_equal(got.data, head, strlen(head));
    assert_memory_equal(got.data + strlen(head), tail.data, tail.size);
    free(got.data);
}

#define JSON_RESULT(y, empty, i)                                                    \
    "{\"outputs\":{\"y\":{\"dtype\":\"float32\",\"shape\":[2,1,2],\"data\":" y "}," \
    "\"\\\"\\u000a\":{\"dtype\":\"float16\",\"shape\":[2,0,3],\"data\":" empty "}," \
    "\"i\":{\"dtype\":\"int64\",\"shape\":[],\"data\":" i "}}}"

static void json_is_flat_or_nested(void **state) {
    (void)state;
    expect_text(encoded((encoder_options){.format = FORMAT_JSON}),
                JSON_RESULT("[1,2.5,-3,4]", "[]", "[9007199254740993]"), span_of("\n"));
    expect_text(encoded((encoder_options){.format = FORMAT_JSON, .nested = true}),
                JSON_RESULT("[[[1,2.5]],[[-3,4]]]", "[[],[]]", "9007199254740993"), span_of("\n"));
}

static void safetensors_can_be_used_in_place(void **state) {
    (void)state;
    json_t *metadata = json_pack("{ss}", "params", "{\"a\":1}");
    text_buffer file =
        encoded((encoder_options){.format = FORMAT_SAFETENSORS, .metadata = metadata});
    message read;
    error err;
    assert_true(message_parse(&read, (span){file.data, file.size}, &(message_options){0}, &err));
    assert_true(json_equal(read.metadata, metadata));
    assert_memory_equal(wire_tensor_in_place(&read.tensors[0], DTYPE_F32), floats, sizeof floats);
    assert_memory_equal(wire_tensor_in_place(&read.tensors[2], DTYPE_I64), integers, 8);
    message_free(&read);
    json_decref(metadata);
    free(file.data);
}

static void keep_size(void *context, size_t bytes) {
    *(size_t *)context = bytes;
}

static void inference_outputs_follow_the_request(void **state) {
    (void)state;
    inference_request request = {
        .outputs = (inference_output[]){{"y", .binary = true}, {.name = "i"}}, .output_count = 2};
    size_t announced = 0;
    inference_reply reply = {&request, "m", keep_size, &announced};
    const char *head = "{\"model_name\":\"m\",\"model_version\":\"1\",\"outputs\":["
                       "{\"name\":\"y\",\"datatype\":\"FP32\",\"shape\":[2,1,2],"
                       "\"parameters\":{\"binary_data_size\":16}},"
                       "{\"name\":\"i\",\"datatype\":\"INT64\",\"shape\":[],"
                       "\"data\":[9007199254740993]}]}";
    expect_text(encoded((encoder_options){.format = FORMAT_INFERENCE, .inference = &reply}), head,
                (span){(const char *)floats, sizeof floats});
    assert_int_equal(announced, strlen(head));
}

static void failures_reach_the_caller(void **state) {
    (void)state;
    error err;
    value_source source = {next_run, &(size_t){3}};
    encoder_options options = {.format = FORMAT_NPY, .tensors = tensors, .tensor_count = 3};
    assert_null(encoder_create(&options, source, &err));
    assert_int_equal(err.code, ERR_NOT_ACCEPTABLE);
    options.format = FORMAT_JSON;
    encoder *writer = encoder_create(&options, source, &err);
    assert_false(encoder_next(writer, &(span){0}, &err));
    assert_int_equal(err.code, ERR_DEADLINE_EXCEEDED);
    encoder_free(writer);
}

static const char plain[] = "abcabcabcabcabcabcabcabcabcabcabcabcabcabcabcabc";
enum { ROOM = 200, GZIP_BITS = MAX_WBITS + 16 };

static size_t compressed(char *target, int window_bits) {
    z_stream zlib = {.next_in = (Bytef *)plain,
                     .avail_in = sizeof plain,
                     .next_out = (Bytef *)target,
                     .avail_out = ROOM / 2};
    assert_int_equal(deflateInit2(&zlib, 6, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY), Z_OK);
    assert_int_equal(deflate(&zlib, Z_FINISH), Z_STREAM_END);
    deflateEnd(&zlib);
    return zlib.total_out;
}

/* Goes a byte at a time, in and out. Gives the size, or 0 for a refusal. */
static size_t inflated(const char *encoding, span input, char output[ROOM]) {
    inflater *stream;
    error err;
    assert_true(inflater_create(&stream, encoding, &err));
    size_t size = 0;
    bool valid = true;
    for (size_t i = 0; valid && i < input.size; i++) {
        span byte = {input.data + i, 1};
        for (size_t written = 1; valid && written == 1; size += written)
            valid = inflater_run(stream, &byte, output + size, 1, &written, &err);
    }
    valid = valid && inflater_finish(stream, &err);
    inflater_free(stream);
    return valid ? size : 0;
}

static void each_wrapper_inflates_and_must_be_whole(void **state) {
    (void)state;
    const int wrappers[] = {GZIP_BITS, MAX_WBITS, -MAX_WBITS};
    for (size_t i = 0; i < COUNT_OF(wrappers); i++) {
        const char *encoding = i == 0 ? "GZip" : "deflate";
        char input[ROOM], output[ROOM];
        size_t size = compressed(input, wrappers[i]);
        assert_int_equal(inflated(encoding, (span){input, size}, output), sizeof plain);
        assert_string_equal(output, plain);
        assert_int_equal(inflated(encoding, (span){input, size - 1}, output), 0);
        memcpy(input + size, input, size);
        assert_int_equal(inflated(encoding, (span){input, 2 * size}, output),
                         i == 0 ? 2 * sizeof plain : 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_is_flat_or_nested),
        cmocka_unit_test(safetensors_can_be_used_in_place),
        cmocka_unit_test(inference_outputs_follow_the_request),
        cmocka_unit_test(failures_reach_the_caller),
        cmocka_unit_test(each_wrapper_inflates_and_must_be_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
