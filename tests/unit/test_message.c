/* Parsing bodies. Files that other programs wrote are tested through the daemon. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/arith.h"
#include "base/buffer.h"
#include "codec/message.h"
#include "codec/slice.h"
#include "codec/text_buffer.h"

#define BYTES(literal) ((span){literal, sizeof(literal) - 1})
#define TENSOR(json) "{\"inputs\":{\"x\":" json "}}"
#define PART(headers, content) \
    "--b\r\nContent-Disposition: form-data; " headers "\r\n\r\n" content "\r\n"

typedef struct {
    const char *body;
    error_code code;
    const char *mention;
} refusal;

static message parsed(span body, const char *content_type) {
    message out;
    error err;
    if (!message_parse(&out, body, &(message_options){.content_type = content_type}, &err))
        fail_msg("%.*s: %s", span_quoted_length(body), body.data, err.detail);
    return out;
}

static bool decode_all(const message *from, error *err) {
    float values[16];
    for (size_t i = 0; i < from->tensor_count; i++)
        if (!wire_tensor_decode(&from->tensors[i], DTYPE_F32, values, err))
            return false;
    return true;
}

static void expect_refusal(span body, const char *content_type, const refusal *expected) {
    message out;
    error err = {0};
    if (message_parse(&out, body, &(message_options){.content_type = content_type}, &err))
        decode_all(&out, &err);
    message_free(&out);
    if (err.code != expected->code || !strstr(err.detail, expected->mention))
        fail_msg("%.100s gave %s: %s", expected->body, error_kinds[err.code].code, err.detail);
}

static void expect_values(const message *from, const char *shape_wanted, const float *wanted) {
    const wire_tensor *tensor = message_find(from, "x");
    assert_non_null(tensor);
    assert_string_equal(shape_text(&tensor->shape).text, shape_wanted);
    float values[16];
    error err;
    assert_true(wire_tensor_decode(tensor, DTYPE_F32, values, &err));
    assert_memory_equal(values, wanted, shape_bytes(&tensor->shape, DTYPE_F32));
}

static void every_form_of_a_json_tensor_is_read(void **state) {
    (void)state;
    const struct {
        const char *body, *shape;
        float values[4];
    } cases[] = {
        {TENSOR("[ [1 ,2],\r\n\t[3,4e0 ] ]"), "[2,2]", {1, 2, 3, 4}},
        {TENSOR("{\"data\":[1,2,3,4],\"shape\":[2,2.0]}"), "[2,2]", {1, 2, 3, 4}},
        {TENSOR("{\"shape\":[2,1],\"dtype\":null,\"data\":[[1],[2]]}"), "[2,1]", {1, 2}},
        {TENSOR("{\"dtype\":\"HALF\",\"data\":[2049,0.1]}"), "[2]", {2048, 0x1.998p-4F}},
        {TENSOR("{\"dtype\":\"bool\",\"data\":[true,false,1]}"), "[3]", {1, 0, 1}},
        {TENSOR("{\"shape\":[2],\"dtype\":\"i16\",\"base64\":\"AQD\\/\\n/w==\"}"), "[2]", {1, -1}},
        {TENSOR("{\"shape\":[2],\"dtype\":\"i16\",\"base64\":\"AQD__w\"}"), "[2]", {1, -1}},
        {TENSOR("[NaN,\"Infinity\",-Infinity,1e-60]"), "[4]", {NAN, INFINITY, -INFINITY, 0}},
        {TENSOR("{\"shape\":[2,0,3],\"data\":[[],[]]}"), "[2,0,3]", {0}},
        {TENSOR("2.5"), "[]", {2.5F}},
        {"\xEF\xBB\xBF{\"inputs\":{\"\\u0078\":[7]},\"params\":null}", "[1]", {7}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        message out = parsed(span_of(cases[i].body), NULL);
        expect_values(&out, cases[i].shape, cases[i].values);
        message_free(&out);
    }
}

static void the_rest_of_a_body_is_kept(void **state) {
    (void)state;
    message out =
        parsed(BYTES("{\"graph\":{\"steps\":[]},\"inputs\":{\"b\":null,\"w\":{\"ref\":\"n/w\"}},"
                     "\"params\":{\"v\":-Infinity,\"s\":[1,2.0],\"m\":\"\\ud83d\\ude00\"}}"),
               "Application/JSON; charset=utf-8");
    json_t *wanted =
        json_pack("{sss[if]ss}", "v", "-Infinity", "s", 1, 2.0, "m", "\xF0\x9F\x98\x80");
    assert_true(json_equal(out.params, wanted));
    assert_true(json_is_array(json_object_get(out.graph, "steps")));
    assert_string_equal(message_find(&out, "w")->ref, "n/w");
    assert_null(message_find(&out, "b"));
    assert_string_equal(out.null_names[0], "b");
    json_decref(wanted);
    message_free(&out);
}

static void bad_json_is_refused_with_its_cause(void **state) {
    (void)state;
    const refusal cases[] = {
        {"", ERR_MALFORMED_BODY, "empty"},
        {"{\n \"inputs\": {,}}", ERR_MALFORMED_BODY, "line 2, column 13"},
        {"{\"inputs\":{\"x\":[[1],[2,3]", ERR_MALFORMED_BODY, "ends"},
        {"{} {}", ERR_MALFORMED_BODY, "column 4"},
        {TENSOR("[1,]"), ERR_MALFORMED_BODY, "expected a value"},
        {TENSOR("[1,02]"), ERR_MALFORMED_BODY, "'02'"},
        {TENSOR("[1],\"x\":[2]"), ERR_MALFORMED_BODY, "repeated"},
        {TENSOR("null,\"x\":[2]"), ERR_MALFORMED_BODY, "repeated"},
        {TENSOR("{\"data\":1,\"data\":1}"), ERR_MALFORMED_BODY, "repeated"},
        {"{\"params\":{\"a\":1,\"\\u0061\":1}}", ERR_MALFORMED_BODY, "repeated"},
        {"{\"params\":{\"a\":\"\xC0\x80\"}}", ERR_MALFORMED_BODY, "UTF-8"},
        {"{\"params\":{\"a\":\"\\ud800\"}}", ERR_MALFORMED_BODY, "escape"},
        {"x\x80?", ERR_MALFORMED_BODY, "--data-binary"},
        {"\x1F\x8B\x08", ERR_MALFORMED_BODY, "Content-Encoding"},
        {"[1]", ERR_INVALID_INPUT, "object"},
        {"{\"input\":[1]}", ERR_INVALID_INPUT, "belongs in \"inputs\""},
        {"{\"stride\":1}", ERR_INVALID_PARAM, "belongs in \"params\""},
        {"{\"parms\":{}}", ERR_INVALID_PARAM, "\"params\"?"},
        {"{\"params\":{\"alpha\":1e999}}", ERR_INVALID_PARAM, "too large"},
        {"{\"inputs\":{\"params\":{\"stride\":1}}}", ERR_INVALID_INPUT, "top level"},
        {TENSOR("{\"shpae\":[1]}"), ERR_INVALID_INPUT, "\"shape\""},
        {TENSOR("\"same\""), ERR_INVALID_INPUT, "\"params\""},
        {TENSOR("[[1,2],[3]]"), ERR_INVALID_INPUT, "ragged"},
        {TENSOR("[[1],2]"), ERR_INVALID_INPUT, "ragged"},
        {TENSOR("[1,[2]]"), ERR_INVALID_INPUT, "ragged"},
        {TENSOR("[[],[[]]]"), ERR_INVALID_INPUT, "ragged"},
        {TENSOR("[1,2,null]"), ERR_INVALID_INPUT, "at [2], but found null; JSON.stringify"},
        {TENSOR("[\"1\"]"), ERR_INVALID_INPUT, "string"},
        {TENSOR("[true]"), ERR_INVALID_INPUT, "bool"},
        {TENSOR("[[1],[1e39]]"), ERR_INVALID_INPUT, "[1,0] is too large for float32"},
        {TENSOR("[1e999]"), ERR_INVALID_INPUT, "1e999"},
        {TENSOR("{\"dtype\":\"uint8\",\"data\":[256]}"), ERR_INVALID_INPUT, "uint8"},
        {TENSOR("{\"dtype\":\"int64\",\"data\":[NaN]}"), ERR_INVALID_INPUT, "whole"},
        {TENSOR("{\"dtype\":\"f64\",\"data\":[1e300]}"), ERR_INVALID_INPUT, "float32"},
        {TENSOR("{\"dtype\":\"c64\",\"data\":[1]}"), ERR_INVALID_INPUT, "c64"},
        {TENSOR("{\"shape\":[3],\"data\":[1,2]}"), ERR_INVALID_INPUT,
         "needs 3 values, but data has 2"},
        {TENSOR("{\"shape\":[1,2],\"data\":[[1],[2]]}"), ERR_INVALID_INPUT, "[2,1]"},
        {TENSOR("{\"shape\":[4294967296,4294967296],\"data\":[]}"), ERR_INVALID_INPUT, "over"},
        {TENSOR("{\"shape\":[-1],\"data\":[]}"), ERR_INVALID_SHAPE, "-1"},
        {TENSOR("{\"shape\":[1]}"), ERR_INVALID_INPUT, "no values"},
        {TENSOR("{\"shape\":[1],\"ref\":\"a/b\"}"), ERR_INVALID_INPUT, "alone"},
        {TENSOR("{\"shape\":[1],\"base64\":\"AA==\"}"), ERR_INVALID_INPUT, "dtype"},
        {TENSOR("{\"shape\":[1],\"dtype\":\"f32\",\"base64\":\"AA==\"}"), ERR_INVALID_INPUT,
         "4 bytes"},
        {TENSOR("{\"shape\":[1],\"dtype\":\"u8\",\"base64\":\"A*==\"}"), ERR_INVALID_INPUT, "'*'"},
        {TENSOR("[[[[[[[[[1]]]]]]]]]"), ERR_TOO_LARGE, "rank"},
        {TENSOR("{\"shape\":[1,1,1,1,1,1,1,1,1]}"), ERR_TOO_LARGE, "rank"},
        {"[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[", ERR_TOO_LARGE, "nesting"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(span_of(cases[i].body), NULL, &cases[i]);
    expect_refusal(BYTES("{}"), "text/xml", &(refusal){"", ERR_UNSUPPORTED_MEDIA_TYPE, "text/xml"});
}

static text_buffer many_members(const char *section, size_t count, const char *value) {
    text_buffer text = {0};
    text_add(&text, "{");
    text_add_string(&text, section);
    for (size_t i = 0; i < count; i++) {
        text_add(&text, i == 0 ? ":{\"" : ",\"");
        text_add_count(&text, i);
        text_add(&text, "\":");
        text_add(&text, value);
    }
    text_add(&text, "}}");
    return text;
}

static void size_is_limited_and_charged(void **state) {
    (void)state;
    text_buffer most = many_members("inputs", MAX_TENSORS, "1");
    text_buffer more = many_members("inputs", MAX_TENSORS + 1, "1");
    text_buffer params = many_members("params", 100000, "{}");
    expect_refusal((span){more.data, more.size}, NULL, &(refusal){"", ERR_TOO_LARGE, "65536"});
    expect_refusal((span){params.data, params.size}, NULL, &(refusal){"", ERR_TOO_LARGE, "params"});

    message out;
    error err;
    span body = {most.data, most.size};
    assert_true(message_parse(&out, body, &(message_options){.budgeted = true}, &err));
    assert_ptr_equal(message_find(&out, "65535"), &out.tensors[65535]);
    assert_true(budget_in_use() > MAX_TENSORS * sizeof(wire_tensor));
    message_free(&out);
    assert_int_equal(budget_in_use(), 0);
    free(most.data);
    free(more.data);
    free(params.data);
}

static text_buffer safetensors(const char *header, span data) {
    text_buffer file = {0};
    uint64_t length = strlen(header);
    text_add_bytes(&file, (span){(const char *)&length, sizeof length});
    text_add(&file, header);
    text_add_bytes(&file, data);
    return file;
}

#define ENTRY(name, type, size, offsets) \
    "\"" name "\":{\"dtype\":\"" type "\",\"shape\":[" size "],\"data_offsets\":[" offsets "]}"

static void safetensors_are_used_in_place_when_aligned(void **state) {
    (void)state;
    char header[] = "{\"__metadata__\":{\"params\":\"{\\\"s\\\":2}\",\"format\":\"pt\"}," ENTRY(
        "x", "F32", "1", "0,4") "}                                                            ";
    /* A length of 123 makes the file start with '{'. */
    for (size_t length = 124; length >= 123; length--) {
        header[length] = '\0';
        text_buffer file = safetensors(header, BYTES("\0\0\x80\x3F"));
        message out = parsed((span){file.data, file.size}, NULL);
        expect_values(&out, "[1]", (float[]){1});
        assert_int_equal(json_integer_value(json_object_get(out.params, "s")), 2);
        assert_ptr_equal(wire_tensor_in_place(out.tensors, DTYPE_F32),
                         length == 124 ? file.data + 132 : NULL);
        assert_null(wire_tensor_in_place(out.tensors, DTYPE_F64));
        message_free(&out);
        free(file.data);
    }
}

static void bad_safetensors_are_refused_with_their_cause(void **state) {
    (void)state;
    const refusal cases[] = {
        {"{" ENTRY("x", "U8", "3", "0,3") "}", ERR_MALFORMED_BODY, "covers 3"},
        {"{" ENTRY("x", "U8", "5", "0,5") "}", ERR_MALFORMED_BODY, "cut short"},
        {"{" ENTRY("x", "U8", "3", "1,4") "}", ERR_MALFORMED_BODY, "gap"},
        {"{" ENTRY("x", "U8", "4", "0,4") "," ENTRY("y", "U8", "1", "3,4") "}", ERR_MALFORMED_BODY,
         "overlap"},
        {"{" ENTRY("x", "U8", "2", "0,2") "," ENTRY("x", "U8", "2", "2,4") "}", ERR_MALFORMED_BODY,
         "repeated"},
        {"{" ENTRY("x", "F32", "4611686018427387905", "0,4") "}", ERR_MALFORMED_BODY, "needs"},
        {"{" ENTRY("x", "U8", "4", "4,0") "}", ERR_MALFORMED_BODY, "[4,0]"},
        {"{" ENTRY("x", "F8_E4M3", "4", "0,4") "}", ERR_INVALID_INPUT, "F8_E4M3"},
        {"{\"x\":{\"dtype\":\"U8\"}}", ERR_MALFORMED_BODY, "shape"},
        {"{" ENTRY("x", "U8", "4", "0,4") ",\"__metadata__\":{\"params\":{}}}", ERR_MALFORMED_BODY,
         "string"},
        {"{" ENTRY("x", "U8", "4", "0,4") ",\"__metadata__\":{\"params\":\"{\"}}",
         ERR_MALFORMED_BODY, "__metadata__.params"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        text_buffer file = safetensors(cases[i].body, BYTES("abcd"));
        expect_refusal((span){file.data, file.size}, NULL, &cases[i]);
        free(file.data);
    }
}

static void a_form_sorts_its_parts(void **state) {
    (void)state;
    span body = BYTES("preamble\r\n" PART(
        "filename=\"name=y;\"; name=x",
        "\x93NUMPY\x01\x00\x35\x00{\"shape\":(2L,2L),'fortran_order':True,'descr':'>i2'}\n"
        "\0\1\0\2\0\3\xFF\xFF") PART("name=\"bias\"", "[1]") PART("name=\"padding\"", "[1,2]")
                          PART("name=\"padding\"", "[1,2]") PART("name=\"note\"", "a\r\n--bb")
                              PART("name=\"params\"", "{\"s\":1}") "--b--");
    const char *types[] = {"Multipart/Form-Data; boundary=b; charset=utf-8",
                           "multipart/form-data;charset=\"a;b\";BOUNDARY=\"b\""};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        message out = parsed(body, types[i]);
        expect_values(&out, "[2,2]", (float[]){1, 3, 2, -1});
        assert_int_equal(out.tensor_count, 2);
        assert_string_equal(json_string_value(json_object_get(out.fields, "padding")), "[1,2]");
        assert_string_equal(json_string_value(json_object_get(out.fields, "note")), "a\r\n--bb");
        assert_int_equal(json_object_size(out.params), 1);
        message_free(&out);
    }
}

static void bad_forms_are_refused_with_their_cause(void **state) {
    (void)state;
    const refusal cases[] = {
        {PART("name=x", "1"), ERR_MALFORMED_BODY, "cut short"},
        {"--c\r\n\r\n--c--", ERR_MALFORMED_BODY, "never has the boundary"},
        {PART("filename=x", "1") "--b--", ERR_MALFORMED_BODY, "name="},
        {PART("name=s", "1") PART("name=s", "2") "--b--", ERR_INVALID_PARAM, "twice"},
        {PART("name=a", "[1]") PART("name=a", "[1]") "--b--", ERR_MALFORMED_BODY, "repeated"},
        {PART("name=input; filename=x", "\x89PNG") "--b--", ERR_MALFORMED_BODY,
         "PNG file is damaged"},
        {PART("name=input", "\x93NUMPY\x04") "--b--", ERR_MALFORMED_BODY, "version"},
        {PART("name=input", "\x93NUMPY\x01") "--b--", ERR_MALFORMED_BODY, "cut short"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(span_of(cases[i].body), "multipart/form-data; boundary=b", &cases[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_of_a_json_tensor_is_read),
        cmocka_unit_test(the_rest_of_a_body_is_kept),
        cmocka_unit_test(bad_json_is_refused_with_its_cause),
        cmocka_unit_test(size_is_limited_and_charged),
        cmocka_unit_test(safetensors_are_used_in_place_when_aligned),
        cmocka_unit_test(bad_safetensors_are_refused_with_their_cause),
        cmocka_unit_test(a_form_sorts_its_parts),
        cmocka_unit_test(bad_forms_are_refused_with_their_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
