/* multipart/form-data (RFC 7578), split in place. Lines may end in CRLF or LF. */
#include "codec/multipart.h"

#include <stdio.h>

#include "base/arith.h"
#include "codec/foreign.h"
#include "codec/formats.h"
#include "codec/json_tree.h"
#include "codec/media/file.h"
#include "codec/media_type.h"
#include "codec/npy.h"
#include "codec/number.h"
#include "codec/unicode.h"

enum { MAX_BOUNDARY = 200, MAX_NAME = 1024, MAX_FIELDS = 256, MAX_FIELD = 4096 };

typedef struct {
    span body;
    span delimiter; /* "\n--" and the boundary. */
    part_visitor *visit;
    void *context;
    const message_options *options;
    size_t parts;
    bool has_tree[TREE_ROLES];
    message *out;
    error *err;
} form;

static bool malformed(const form *whole, const char *at, const char *reason) {
    return FAIL(whole->err, ERR_MALFORMED_BODY, NULL,
                "the multipart body is not valid at byte %zu: %s", (size_t)(at - whole->body.data),
                reason);
}

static bool read_disposition(form *whole, span value, form_part *part) {
    span name;
    part->is_file |= header_parameter(value, "filename", &part->file_name);
    if (!header_parameter(value, "name", &name))
        return true;
    if (name.size > MAX_NAME || memchr(name.data, '\0', name.size) || !utf8_is_valid(name))
        return malformed(whole, name.data, "a part's name must be UTF-8, up to 1024 bytes");
    part->name = builder_copy_text(whole->out, name, whole->err);
    return part->name != NULL;
}

static bool read_header(form *whole, span line, form_part *part) {
    span name = span_trim(span_split(&line, ':'));
    if (span_equals_any_case(name, "Content-Disposition") && !part->name)
        return read_disposition(whole, line, part);
    if (span_equals_any_case(name, "Content-Type"))
        part->is_file |=
            media_type_format(line, &part->declared) && part->declared != FORMAT_UNKNOWN;
    if (span_equals_any_case(name, "Content-Transfer-Encoding") &&
        span_equals_any_case(span_trim(line), "base64"))
        return malformed(whole, name.data, "a part's content must be sent as it is, not as base64");
    return true;
}

/* Leaves the part's content at what follows its headers. */
static bool read_headers(form *whole, form_part *part) {
    for (;;) {
        span line = span_trim(span_split(&part->content, '\n'));
        if (line.size == 0)
            break;
        if (!memchr(line.data, ':', line.size))
            return malformed(whole, line.data, "expected a header, or an empty line after them");
        if (!read_header(whole, line, part))
            return false;
    }
    return part->name || malformed(whole, whole->body.data + part->position,
                                   "a part needs Content-Disposition: form-data; name=\"...\"");
}

static bool add_npy(const form *whole, const form_part *part) {
    wire_tensor *tensor =
        builder_add_tensor(whole->out, span_of(part->name), part->position, whole->err);
    return tensor &&
           (npy_parse(tensor, part->content, whole->err) || blame_tensor(part->name, whole->err));
}

static bool read_json_tensor(scanner *scan, void *context) {
    const form_part *part = context;
    return scan_tensor(scan, part->name, part->position);
}

static bool add_json_tensor(const form *whole, form_part *part, span text) {
    scanner scan = scanner_over(text, "the part", whole->out, whole->err);
    return scan_document(&scan, read_json_tensor, part) || blame_tensor(part->name, whole->err);
}

static bool add_tree(form *whole, const form_part *part, span text, tree_role role) {
    bool *seen = &whole->has_tree[role];
    if (*seen)
        return FAIL(whole->err, ERR_MALFORMED_BODY, part->name,
                    "the part \"%s\" is repeated, at byte %zu", part->name, part->position);
    *seen = true;
    char what[32];
    snprintf(what, sizeof what, "the part \"%s\"", part->name);
    return parse_tree(whole->out, text, what, role, whole->err);
}

static bool add_field(const form *whole, const char *name, span value) {
    message *out = whole->out;
    const char *earlier = json_string_value(json_object_get(out->fields, name));
    if (earlier && !span_equals(value, earlier)) {
        error_set(whole->err, ERR_INVALID_PARAM, NULL, "%.100s is given twice, as %.60s and %.*s",
                  name, earlier, span_quoted_length(value), value.data);
        error_set_field(whole->err, "params.%s", name);
        return false;
    }
    if (json_object_size(out->fields) == MAX_FIELDS)
        return FAIL(whole->err, ERR_TOO_LARGE, NULL,
                    "a form may have %d plain fields, a fixed limit, and this one has more",
                    MAX_FIELDS);
    if (!out->fields)
        out->fields = json_object();
    return json_object_set_new(out->fields, name, json_stringn(value.data, value.size)) == 0 ||
           FAIL_OUT_OF_MEMORY(whole->err);
}

static bool refuse_content(const form *whole, const form_part *part) {
    span content = part->content;
    if (!safetensors_recognise(content) && !foreign_check_media(content, "the part", whole->err))
        return blame_tensor(part->name, whole->err);
    error_set(whole->err, ERR_MALFORMED_BODY, NULL,
              "the part at byte %zu is neither a .npy file nor JSON, nor an image, a sound, a .npz "
              "or a file named .csv, .tsv or .txt",
              part->position);
    const char *foreign = foreign_file_advice(content);
    if (content.size == 0)
        error_append(whole->err, "; it is empty");
    else if (safetensors_recognise(content))
        error_append(whole->err, "; it looks like safetensors, which goes as the whole body, with "
                                 "curl --data-binary @FILE");
    else if (foreign)
        error_append(whole->err, "; it looks like %s", foreign);
    return blame_tensor(part->name, whole->err);
}

/* `padding=[1,2]` is a param and `bias=[1,2]` a tensor, and only their names tell them apart. */
static bool is_json_tensor(const form *whole, const form_part *part, span text) {
    bool names_tensor = whole->options->any_names || is_input_value(part->name, text);
    if (span_starts_with(text, "{"))
        return true;
    if (span_starts_with(text, "["))
        return part->is_file || names_tensor || text.size > MAX_FIELD;
    return names_tensor &&
           (span_equals(text, "null") || number_end(text.data, span_end(text)) == span_end(text));
}

static bool is_field(const form_part *part, span text) {
    return !(part->is_file && is_input_name(part->name)) && text.size <= MAX_FIELD &&
           !memchr(text.data, '\0', text.size) && utf8_is_valid(text);
}

/* A text file may as well hold JSON, or the value of a param. */
static bool is_text_matrix(const form *whole, const form_part *part) {
    span text = span_trim(part->content);
    if (part->declared != FORMAT_CSV && !names_text_matrix(part->file_name))
        return false;
    if (text_may_be_json_tensor(text))
        return false;
    return whole->options->any_names || is_input_name(part->name) || part->declared == FORMAT_CSV ||
           format_of_path(part->file_name) == FORMAT_CSV || memchr(text.data, '\n', text.size);
}

static bool add_file(const form *whole, const form_part *part, wire_format format) {
    return media_add_file(whole->out, format, part->content, part->name, part->position,
                          whole->err) ||
           blame_tensor(part->name, whole->err);
}

/* A first part with an empty name is a whole JSON or safetensors job, which the rest add to. */
static bool add_job(form *whole, const form_part *part) {
    message *out = whole->out;
    if (!(safetensors_recognise(part->content) ? safetensors_parse : json_body_parse)(
            out, part->content, whole->options, whole->err))
        return false;
    whole->has_tree[TREE_PARAMS] = out->params != NULL;
    whole->has_tree[TREE_GRAPH] = out->graph != NULL;
    whole->has_tree[TREE_CONFIG] = out->config != NULL;
    return true;
}

/* A tensor may have that name too, and has one of these keys first. */
static bool is_config(const form *whole, const form_part *part, span text) {
    if (!whole->options->takes_config || strcmp(part->name, "config") != 0 ||
        !span_starts_with(text, "{"))
        return false;
    static const char *const keys[] = {"\"data\"", "\"shape\"", "\"dtype\"", "\"base64\"",
                                       "\"ref\""};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (span_starts_with(span_trim(span_after(text, 1)), keys[i]))
            return false;
    return true;
}

static bool add_part(void *context, form_part *given) {
    form *whole = context;
    form_part part = *given;
    if (whole->parts++ == 0 && !*part.name)
        return add_job(whole, &part);
    if (npy_recognise(part.content))
        return add_npy(whole, &part);
    if (safetensors_recognise(part.content))
        return refuse_content(whole, &part);
    wire_format media = media_recognise(part.content);
    if (media != FORMAT_UNKNOWN)
        return add_file(whole, &part, media);
    span text = part.content;
    if (!text_to_utf8(whole->out, &text, whole->err))
        return blame_tensor(part.name, whole->err);
    if (!strcmp(part.name, "params"))
        return add_tree(whole, &part, text, TREE_PARAMS);
    if (!strcmp(part.name, "graph"))
        return add_tree(whole, &part, text, TREE_GRAPH);
    span trimmed = span_trim(part.content = text);
    if (is_text_matrix(whole, &part))
        return add_file(whole, &part, FORMAT_CSV);
    if (is_config(whole, &part, trimmed))
        return add_tree(whole, &part, text, TREE_CONFIG);
    if (is_json_tensor(whole, &part, trimmed))
        return add_json_tensor(whole, &part, text);
    return is_field(&part, trimmed) ? add_field(whole, part.name, trimmed)
                                    : refuse_content(whole, &part);
}

/* Whether a boundary that ends at `at` is the whole of its line, or closes the form. */
static bool ends_line(const form *whole, const char *at) {
    span rest = span_between(at, span_end(whole->body));
    if (span_starts_with(rest, "--"))
        return rest.size == 2 || is_space(rest.data[2]);
    while (span_starts_with(rest, " ") || span_starts_with(rest, "\t"))
        rest = span_after(rest, 1);
    return span_starts_with(rest, "\r\n") || span_starts_with(rest, "\n");
}

/* Where the next delimiter starts, or NULL. */
static const char *find_delimiter(const form *whole, const char *at) {
    const char *end = span_end(whole->body);
    span delimiter = whole->delimiter;
    for (; (at = memmem(at, (size_t)(end - at), delimiter.data, delimiter.size)); at++)
        if (ends_line(whole, at + delimiter.size))
            return at;
    return NULL;
}

/* Where the first boundary ends, or NULL. At the very start it has no line break before it. */
static const char *skip_preamble(const form *whole) {
    span first = span_after(whole->delimiter, 1);
    if (whole->body.size >= first.size && !memcmp(whole->body.data, first.data, first.size) &&
        ends_line(whole, whole->body.data + first.size))
        return whole->body.data + first.size;
    const char *found = find_delimiter(whole, whole->body.data);
    return found ? found + whole->delimiter.size : NULL;
}

static bool read_parts(form *whole) {
    const char *at = skip_preamble(whole), *end = span_end(whole->body);
    if (!at)
        return malformed(whole, end, "it never has the boundary that Content-Type gives");
    while (*at != '-') {
        span rest = span_between(at, end);
        span line = span_split(&rest, '\n');
        bool crlf = line.size > 0 && line.data[line.size - 1] == '\r';
        const char *next = find_delimiter(whole, rest.data);
        if (!next)
            return malformed(whole, end, "it is cut short, with no closing boundary");
        form_part part = {.position = (size_t)(rest.data - whole->body.data),
                          .file_name = span_of(""),
                          .content = span_between(rest.data, next)};
        part.content.size -= crlf && part.content.size > 0 && next[-1] == '\r';
        if (!read_headers(whole, &part) || !whole->visit(whole->context, &part))
            return false;
        at = next + whole->delimiter.size;
    }
    return true;
}

bool multipart_visit(message *owner, span body, const char *content_type, part_visitor *visit,
                     void *context, error *err) {
    form whole = {.body = body, .visit = visit, .context = context, .out = owner, .err = err};
    span boundary, lines = body;
    if (!content_type || !header_parameter(span_of(content_type), "boundary", &boundary))
        boundary = span_starts_with(body, "--") ? span_trim(span_after(span_split(&lines, '\n'), 2))
                                                : span_of("");
    if (boundary.size == 0 || boundary.size > MAX_BOUNDARY)
        return malformed(&whole, body.data, "Content-Type needs a boundary of 1 to 200 bytes");
    char delimiter[MAX_BOUNDARY + 4];
    char *end = mempcpy(stpcpy(delimiter, "\n--"), boundary.data, boundary.size);
    whole.delimiter = span_between(delimiter, end);
    return read_parts(&whole);
}

bool multipart_parse(message *out, span body, const message_options *options, error *err) {
    form whole = {.options = options, .out = out, .err = err};
    return multipart_visit(out, body, options->content_type, add_part, &whole, err);
}
