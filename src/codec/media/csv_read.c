/* A matrix as text, split by libcsv. Its numbers are written out again as JSON has them, and from
 * there on they are JSON data without a dtype. */
#include <csv.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "codec/media/readers.h"
#include "codec/number.h"
#include "codec/unicode.h"

enum { MAX_FIELD = 4096, LINES_TO_JUDGE = 3 };

typedef struct {
    wire_tensor *tensor;
    char delimiter; /* A space stands for any white space. */
    char *start, *end;
    size_t line;
    int64_t rows, columns;
    int64_t header_columns; /* 0 if there is no header. */
    bool has_labels;        /* The first column names the rows, as pandas and R write it. */

    struct {
        int64_t fields, numbers, words;
        int64_t gaps;                 /* The words that stand for a missing value. */
        int64_t first_empty, empties; /* The first is a count of fields, and 0 if there is none. */
        bool counts_up;               /* Its numbers are 0, 1, 2 and so on. */
        int64_t first_word;
        char word[64];
    } row;

    /* Signs of what a comma is. */
    bool has_points, has_commas, has_commas_unlike_thousands;
    bool has_odd_zeros; /* As in "-0,5" and "1,05". */
    bool has_other_than_digits;
    bool failed;
    error *err;
} matrix_reader;

PRINTF_LIKE(2, 3) static void refuse(matrix_reader *self, const char *format, ...) {
    if (self->failed)
        return;
    char reason[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    error_set(self->err, ERR_MALFORMED_BODY, NULL, "the CSV file, at line %zu, %s", self->line,
              reason);
    self->failed = true;
}

static span take_digits(span *rest) {
    const span digits = span_between(rest->data, skip_digits(rest->data, span_end(*rest)));
    *rest = span_after(*rest, digits.size);
    return digits;
}

static char take_one_of(span *rest, const char *characters) {
    if (rest->size == 0 || !rest->data[0] || !strchr(characters, rest->data[0]))
        return '\0';
    *rest = span_after(*rest, 1);
    return rest->data[-1];
}

static char *put(char *text, span part) {
    return mempcpy(text, part.data, part.size);
}

/* Takes any form that strtod or Fortran would, with either decimal mark. NULL for anything else. */
static char *write_number(matrix_reader *self, span field, char *text) {
    const bool is_negative = take_one_of(&field, "+-") == '-';
    if (span_equals_any_case(field, "nan"))
        return put(text, span_of("NaN"));
    if (is_negative)
        *text++ = '-';
    if (span_equals_any_case(field, "inf") || span_equals_any_case(field, "infinity"))
        return put(text, span_of("Infinity"));
    span whole = take_digits(&field);
    const char mark = take_one_of(&field, ".,");
    const span fraction = take_digits(&field);
    const bool has_exponent = take_one_of(&field, "eEdD");
    const span exponent = field;
    if (whole.size + fraction.size == 0 ||
        (has_exponent && (take_one_of(&field, "+-"), take_digits(&field).size == 0)) ||
        field.size > 0)
        return NULL;
    self->has_points |= mark == '.';
    self->has_commas |= mark == ',';
    self->has_commas_unlike_thousands |=
        mark == ',' && (fraction.size != 3 || whole.size - 1 > 2 || *whole.data == '0');
    self->has_other_than_digits |= mark || has_exponent;
    self->has_odd_zeros |= self->row.fields == 1 ? is_negative && span_equals(whole, "0")
                                                 : whole.size > 1 && *whole.data == '0';
    while (whole.size > 1 && *whole.data == '0')
        whole = span_after(whole, 1);
    text = put(text, whole.size > 0 ? whole : span_of("0"));
    if (mark)
        text = put(put(text, span_of(".")), fraction.size > 0 ? fraction : span_of("0"));
    if (has_exponent)
        text = put(put(text, span_of("e")), exponent);
    if (!mark && !has_exponent)
        self->tensor->integer_digits = max_size(self->tensor->integer_digits, whole.size);
    return text;
}

/* A spreadsheet's error starts as a comment does. */
static bool starts_with_error(span text) {
    static const char *const errors[] = {"#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?"};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(errors); i++)
        found |= span_starts_with(text, errors[i]);
    return found;
}

static bool is_gap(span word) {
    return span_equals(word, "NA") || span_equals_any_case(word, "n/a") ||
           span_equals_any_case(word, "null") || span_equals(word, "None") ||
           starts_with_error(word);
}

static void on_field(void *data, size_t size, void *context) {
    matrix_reader *self = context;
    const span field = span_trim((span){size > 0 ? data : "", size});
    if (self->failed || (field.size == 0 && self->delimiter == ' '))
        return;
    if (++self->row.fields == 1 && self->has_labels)
        return;
    if (field.size == 0) {
        self->row.first_empty = self->row.empties++ ? self->row.first_empty : self->row.fields;
        return;
    }
    char *end = write_number(self, field, self->end);
    self->row.gaps += !end && is_gap(field);
    if (end) {
        *end = ',';
        self->row.counts_up = self->rows == 0 && (self->row.counts_up || self->row.numbers == 0) &&
                              strtoll(self->end, NULL, 10) == self->row.numbers;
        self->end = end + 1;
        self->row.numbers++;
    } else if (self->row.words++ == 0) {
        self->row.first_word = self->row.fields;
        snprintf(self->row.word, sizeof self->row.word, "%.*s", span_quoted_length(field),
                 field.data);
    }
}

/* A word that starts as a number does is likelier a bad number than a column's name. */
static bool is_header(const matrix_reader *self) {
    if (self->rows > 0 || self->header_columns > 0)
        return false;
    const bool has_corner = self->row.first_empty == 1;
    if (self->row.numbers > 0)
        return has_corner && self->row.counts_up && self->row.words == 0;
    return has_corner || (self->row.gaps < self->row.words &&
                          strspn(self->row.word, "0123456789+-.,' ") < strlen(self->row.word));
}

static const char *advice_on_word(const matrix_reader *self) {
    if (self->row.gaps > 0)
        return "; write nan for a missing value";
    if (strspn(self->row.word, "0123456789+-.,' ") == strlen(self->row.word))
        return "; write numbers with no thousands separators, and put semicolons between those "
               "with decimal commas";
    return self->rows > 0
               ? ""
               : "; a header is one row of names, none of them a number, or else starts with #";
}

static void check_row(matrix_reader *self) {
    const int64_t filled = self->has_labels + self->row.numbers;
    const int64_t expected = self->rows > 0 ? self->columns : self->row.numbers;
    const char *advice = self->delimiter != ',' ? ""
                                                : "; if its commas are decimal commas, put "
                                                  "semicolons between its columns, or use points";
    if (self->row.words > 0)
        refuse(self, "has \"%s\" in column %lld, which is not a number%s", self->row.word,
               (long long)self->row.first_word, advice_on_word(self));
    /* A delimiter may end a line, but a header tells that from a value that is missing. */
    else if (self->row.empties > 0 &&
             (self->row.first_empty <= filled || filled < self->has_labels + expected ||
              filled < self->header_columns))
        refuse(self, "has an empty cell in column %lld; write nan for a missing value",
               (long long)self->row.first_empty);
    else if (self->row.numbers != expected)
        refuse(self, "has %lld columns, but the rows before it have %lld%s",
               (long long)self->row.numbers, (long long)expected, advice);
    else if (self->delimiter == ',' && self->header_columns > 0 && filled > self->header_columns)
        refuse(self, "has %lld columns, but its header has %lld%s", (long long)filled,
               (long long)self->header_columns, advice);
    self->columns = expected;
    self->rows++;
}

static void on_row(int terminator, void *context) {
    (void)terminator;
    matrix_reader *self = context;
    const bool is_blank = self->row.numbers + self->row.words == 0;
    if (!is_blank && is_header(self)) {
        self->has_labels = self->row.first_empty == 1;
        self->header_columns = self->has_labels + self->row.numbers + self->row.words;
        self->end = self->start;
    } else if (!is_blank) {
        check_row(self);
    }
    memset(&self->row, 0, sizeof self->row);
}

/* Lines end in LF, CRLF or CR. */
static span take_line(span *rest) {
    size_t size = 0;
    while (size < rest->size && rest->data[size] != '\n' && rest->data[size] != '\r')
        size++;
    const span line = {rest->data, size};
    *rest = span_after(*rest, size);
    *rest = span_after(*rest, span_starts_with(*rest, "\r\n") ? 2 : rest->size > 0);
    return line;
}

static bool is_comment(span line) {
    line = span_trim(line);
    return span_starts_with(line, "#") && !starts_with_error(line);
}

/* A header may hold anything, so the lines after it decide, if there are any. */
static char find_delimiter(span text) {
    char found = ' ';
    text.size = min_size(text.size, 4 * MIB);
    for (int judged = 0; text.size > 0 && judged < LINES_TO_JUDGE;) {
        const span line = span_trim(take_line(&text));
        if (line.size == 0 || is_comment(line))
            continue;
        if (line.size == strlen("sep=;") && span_starts_with(line, "sep="))
            return line.data[line.size - 1];
        const char *delimiter = ";\t|,";
        while (*delimiter && !memchr(line.data, *delimiter, line.size))
            delimiter++;
        /* Commas with tabs after them. */
        if (*delimiter == '\t' && memmem(line.data, line.size, ",\t", 2))
            delimiter = ",";
        if (*delimiter || judged == 1)
            found = *(*delimiter ? delimiter : " ");
        judged++;
    }
    return found;
}

static int is_never(unsigned char character) {
    (void)character;
    return 0;
}

static bool feed(matrix_reader *self, struct csv_parser *parser, span text, checkpoint *point) {
    do {
        const size_t size = min_size(text.size, MAX_FIELD);
        if (csv_parse(parser, text.data, size, on_field, on_row, self) != size)
            return FAIL_OUT_OF_MEMORY(self->err);
        if (csv_get_buffer_size(parser) > 2 * MAX_FIELD)
            refuse(self, "has a cell of over %d bytes, or a quote that is never closed", MAX_FIELD);
        if (self->failed || !checkpoint_count(point, 2 * size + 1, self->err))
            return false;
        text = span_after(text, size);
    } while (text.size > 0);
    return true;
}

/* libcsv doesn't say which cells were quoted, which matters twice. R's write.table quotes each
 * row's name, and gives that column no header. pandas writes "" for a single column's NaN. */
static void read_quotes(matrix_reader *self, span line) {
    if (span_equals(line, "\"\""))
        refuse(self, "has an empty cell in column 1; write nan for a missing value");
    else if (self->rows == 0 && self->header_columns > 0 && !self->has_labels &&
             strchr(" \t", self->delimiter) && span_starts_with(line, "\"") &&
             span_end(line)[-1] != '"')
        self->has_labels = true;
}

static bool read_lines(matrix_reader *self, span text, checkpoint *point) {
    struct csv_parser parser;
    csv_init(&parser, 0);
    csv_set_delim(&parser, (unsigned char)self->delimiter);
    if (self->delimiter == ' ')
        csv_set_space_func(&parser, is_never);
    bool read = true;
    while (read && text.size > 0) {
        const span line = take_line(&text);
        self->line++;
        read_quotes(self, span_trim(line));
        if (!is_comment(line) && !span_starts_with(line, "sep="))
            read = feed(self, &parser, line, point);
        read = read && feed(self, &parser, span_of("\n"), point);
    }
    if (read)
        csv_fini(&parser, on_field, on_row, self);
    csv_free(&parser);
    return read && !self->failed;
}

/* A comma may part two columns, mark the decimals or group the thousands. */
static const char *find_ambiguity(const matrix_reader *self) {
    if (self->rows == 0)
        return "holds no numbers";
    if (self->has_commas && self->delimiter == ' ')
        return "has commas in only some rows, so they may be decimal commas or part the columns; "
               "use decimal points, and give each row as many columns";
    if (self->has_commas && self->has_points)
        return "has both decimal points and commas in its numbers; write them with one decimal "
               "mark, and no thousands separators";
    if (self->has_commas && !self->has_commas_unlike_thousands && self->delimiter != ';')
        return "has commas in its numbers that may be decimal commas or thousands separators; use "
               "decimal points, and no thousands separators";
    if (self->delimiter == ',' && self->columns == 2 && self->header_columns == 0 &&
        self->has_odd_zeros && !self->has_other_than_digits)
        return "may be two columns, or one with decimal commas; give it a header row, or use "
               "decimal points";
    return NULL;
}

bool csv_read(message *owner, wire_tensor *tensor, span text, error *err) {
    if (!text_to_utf8(owner, &text, err))
        return false;
    if (memchr(text.data, '\0', text.size))
        return FAIL(err, ERR_MALFORMED_BODY, NULL, "the CSV file has a zero byte: " TEXT_ENCODINGS);
    /* "inf," grows the most, to "Infinity,". */
    char *values = builder_allocate(owner, size_add(size_mul(text.size + 1, 9) / 4, 16), err);
    matrix_reader self = {.tensor = tensor,
                          .delimiter = find_delimiter(text),
                          .start = values,
                          .end = values,
                          .err = err};
    if (!values || !read_lines(&self, text, owner->held.checkpoint))
        return false;
    const char *ambiguity = find_ambiguity(&self);
    if (ambiguity)
        return FAIL(err, ERR_MALFORMED_BODY, NULL, "the CSV file %s", ambiguity);
    tensor->encoding = VALUES_TEXT;
    tensor->values = span_between(values, self.end);
    tensor->shape = self.rows == 1 || self.columns == 1 ? (shape){1, {self.rows * self.columns}}
                                                        : (shape){2, {self.rows, self.columns}};
    return true;
}
