/* Validates a job and runs it if it is small. The first line is "OP?QUERY", and the rest its body.
 *
 * A small tensor that has only a shape gets small integers, so that shapes can be mutated freely.
 * A convolution, pooling or filter of those alone must then agree with the reference algorithm. */
#include <math.h>

#include "fuzz/jobs.h"
#include "ops/catalog.h"
#include "tensor/convert.h"

#define LARGEST_MEMORY (8 * MIB)
#define LARGEST_RESULT (256 * KIB)
#define MOST_FLOPS 3e5

enum { MOST_PAIRS = 12, MOST_INVENTED = 8192 };

static size_t split_query(char *text, query_pair pairs[MOST_PAIRS]) {
    size_t count = 0;
    for (; text && count < MOST_PAIRS; count++) {
        char *value = strsep(&text, "&");
        const char *key = strsep(&value, "=");
        pairs[count] = (query_pair){key, value ? value : ""};
    }
    return count;
}

/* True if every tensor got its values here. */
static bool invent_values(message *parsed) {
    static int8_t values[MOST_INVENTED];
    for (uint32_t i = 0; !values[MOST_INVENTED - 1] && i < MOST_INVENTED; i++)
        values[i] = (int8_t)((i * 2654435761U >> 29) + 1);
    bool all = true;
    for (size_t i = 0; i < parsed->tensor_count; i++) {
        wire_tensor *tensor = &parsed->tensors[i];
        int64_t count = shape_count(&tensor->shape);
        if (tensor->encoding != VALUES_ABSENT || count > MOST_INVENTED) {
            all = false;
            continue;
        }
        tensor->dtype = DTYPE_I8;
        tensor->encoding = VALUES_BINARY;
        tensor->values = (span){(const char *)values, (size_t)count};
    }
    return all;
}

typedef struct {
    job *planned;
    team *crew;
    char *values; /* NULL unless it ran. */
} outcome;

static outcome try_job(const job_request *request) {
    error err;
    outcome out = {job_plan(request, &err), new_team(), NULL};
    if (!out.planned) {
        require_refusal(&err);
        return out;
    }
    require_description(out.planned);
    const job_summary *summary = job_summarize(out.planned);
    if (request->plan_only || summary->memory_bytes > LARGEST_MEMORY ||
        summary->result_bytes > LARGEST_RESULT || summary->flops > MOST_FLOPS)
        return out;
    out.values = malloc(summary->result_bytes + 1);
    require(out.values, "there is memory");
    if (!run_to_end(out.planned, out.crew, out.values, &err)) {
        require_refusal(&err);
        free(out.values);
        out.values = NULL;
    }
    return out;
}

static void outcome_free(outcome done) {
    job_free(done.planned);
    team_free(done.crew);
    free(done.values);
}

static void require_close(const tensor_info *output, const char *values, const char *exact) {
    size_t count = (size_t)shape_count(&output->shape);
    double largest = 1;
    for (size_t i = 0; i < count; i++)
        if (isfinite(value_at(exact, output->dtype, i)))
            largest = fmax(largest, fabs(value_at(exact, output->dtype, i)));
    double share = output->dtype == DTYPE_I64 ? 0 : dtype_size(output->dtype) == 2 ? 1e-2 : 1e-4;
    for (size_t i = 0; i < count; i++) {
        double got = value_at(values, output->dtype, i), wanted = value_at(exact, output->dtype, i);
        require(got == wanted || (isnan(got) && isnan(wanted)) ||
                    fabs(got - wanted) <= share * largest,
                "the result is the reference's");
    }
}

static void check_against_reference(job_request request, outcome fast) {
    query_pair pairs[MOST_PAIRS + 1] = {{"algorithm", "reference"}};
    size_t count = 1;
    for (size_t i = 0; i < request.query_count; i++)
        if (strcmp(request.query[i].key, "algorithm") != 0)
            pairs[count++] = request.query[i];
    json_object_del(request.message->params, "algorithm");
    request.query = pairs;
    request.query_count = count;
    outcome plain = try_job(&request);
    const job_summary *summary = job_summarize(fast.planned);
    for (size_t i = 0, offset = 0; plain.values && i < summary->output_count; i++) {
        const tensor_info *output = &summary->outputs[i];
        require_close(output, fast.values + offset, plain.values + offset);
        offset += shape_bytes(&output->shape, output->dtype);
    }
    outcome_free(plain);
}

static void fuzz_op(const op_def *op, char *query, message *parsed) {
    query_pair pairs[MOST_PAIRS];
    job_request request = {.op = op,
                           .message = parsed,
                           .query = pairs,
                           .query_count = split_query(query, pairs),
                           .worker_slots = 1,
                           .stream = true,
                           .plan_only = true};
    outcome_free(try_job(&request));
    request.plan_only = false;
    bool is_tame = invent_values(parsed);
    outcome ran = try_job(&request);
    if (ran.values && is_tame &&
        (strstr(op_name(op), "conv") || strstr(op_name(op), "pool") ||
         strstr(op_name(op), "gaussian") || strstr(op_name(op), "resample_poly")))
        check_against_reference(request, ran);
    outcome_free(ran);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    start_workers();
    char line[FIRST_LINE_ROOM], *query = line;
    span body = take_first_line(data, size, line);
    error err;
    const op_def *op = op_find(strsep(&query, "?"), &err);
    message parsed = {0};
    if (op && message_parse(&parsed, body, &(message_options){0}, &err))
        fuzz_op(op, query, &parsed);
    else
        require_refusal(&err);
    message_free(&parsed);
    return 0;
}

/* libFuzzer's own, so it is missing when inputs are only replayed. */
__attribute__((weak)) size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

/* Most changes to bytes break the syntax. Half of these swap one digit for another instead,
 * often everywhere, which keeps the sizes that must match in step. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    const uint8_t *query = memchr(data, '?', size);
    if (!query || rand_r(&seed) % 2 == 0)
        return LLVMFuzzerMutate(data, size, capacity);
    int from = '0' + rand_r(&seed) % 10, to = '0' + rand_r(&seed) % 10;
    bool everywhere = rand_r(&seed) % 2 == 0;
    for (size_t i = (size_t)(query - data); i < size; i++)
        if (data[i] == from && (everywhere || rand_r(&seed) % 3 == 0))
            data[i] = (uint8_t)to;
    return size;
}
