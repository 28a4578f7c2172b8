/* convctl cases: writes golden cases for someone else's kernel. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "convctl/cases/draft.h"
#include "convctl/cases/folder.h"
#include "convctl/output_file.h"
#include "convctl/process.h"
#include "convctl/progress.h"
#include "convctl/verdict.h"
#include "library/tensor.h"
#include "tensor/convert.h"

enum {
    DEFAULT_COUNT = 100,
    MOST_CASES = 100000,
    SURVEYED = 1000,
    DRAWS = 20000,       /* In search of a trait. They cost no job. */
    AIMED_REFUSALS = 20, /* After these a case may have any traits. */
    MOST_REFUSALS = 400,
    HTTP_UNPROCESSABLE = 422
};

typedef struct {
    convd_client *client;
    const limits *limits;
    const char *op, *folder;
    bool is_raw;
    int seed;
    const json_t *old_index; /* Of the cases that these replace, or NULL. */
    json_t *coverage;        /* For each trait that the limits allow, the cases that have it. */
    json_t *cases;
} generator;

/* A draft with its values, and the reference's result. */
typedef struct {
    draft draft;
    void *values[MOST_INPUTS];
    order *job;
    convd_result *result;
} trial;

static void survey_traits(generator *self) {
    uint64_t random = 0;
    int jobs = 0;
    for (int i = 0; i < DRAWS && jobs < SURVEYED; i++) {
        draft drawn;
        if (draft_draw(&drawn, self->limits, &random)) {
            jobs++;
            const char *name;
            json_t *value;
            json_object_foreach(drawn.traits, name, value) {
                json_object_set_new(self->coverage, name, json_integer(0));
            }
        }
        draft_free(&drawn);
    }
    if (jobs == 0)
        fail_usage("no case of %s fits these limits: the window must fit the padded input, the "
                   "groups must divide the channels, and a tensor holds up to 2^26 values",
                   self->op);
}

/* The trait that the fewest cases have, less those that are out of reach. */
static const char *rarest_trait(const generator *self, const json_t *abandoned) {
    const char *name, *rarest = NULL;
    json_t *count;
    json_int_t least = MOST_CASES;
    json_object_foreach(self->coverage, name, count) {
        if (json_integer_value(count) < least && !json_object_get(abandoned, name)) {
            least = json_integer_value(count);
            rarest = name;
        }
    }
    return rarest;
}

/* The survey has shown that some draw makes a job. */
static draft draw_towards(const generator *self, const char *trait, uint64_t *random) {
    for (int tries = 0;; tries++) {
        draft drawn;
        if (draft_draw(&drawn, self->limits, random) &&
            (!trait || tries >= DRAWS || json_object_get(drawn.traits, trait)))
            return drawn;
        draft_free(&drawn);
    }
}

/* As from the logarithm of a negative number, or an exponential that the dtype can't hold. A pool's
 * empty window is rightly infinite. */
static bool leaves_domain(const trial *self) {
    if (strcmp(self->draft.data, "nonfinite") == 0)
        return false;
    for (size_t i = 0; i < convd_result_count(self->result); i++) {
        const convd_tensor *output = convd_result_at(self->result, i);
        for (size_t at = 0, count = convd_tensor_count(output); at < count; at++) {
            double narrow, value = value_at(output->data, (dtype)output->dtype, at);
            if (isnan(value) ||
                convert_values(&narrow, self->draft.dtype, &value, DTYPE_F64, 1) == 0)
                return true;
        }
    }
    return false;
}

/* Gives NULL, or why the draft can't be a case. */
static const char *run_reference(const generator *self, trial *run) {
    order *job = run->job = order_for_target((char *[]){(char *)self->op, NULL});
    json_object_update(job->params, run->draft.params);
    order_set(job, "algorithm", "reference");
    order_set(job, "dtype", "float64");
    for (size_t i = 0; i < run->draft.input_count; i++) {
        const draft_input *input = &run->draft.inputs[i];
        run->values[i] = draft_values(&run->draft, input);
        convd_tensor tensor = public_tensor(&input->info, run->values[i]);
        order_input *added = lasting(sizeof *added);
        *added = (order_input){.next = job->inputs, .tensor = wire_tensor_of(&tensor)};
        job->inputs = added;
    }
    convd_status status =
        convd_run(self->client, self->op, order_job(job, self->client, false), &run->result);
    const convd_error *why = convd_client_error(self->client);
    if (why->http_status == HTTP_UNPROCESSABLE)
        return why->detail;
    require_success(self->client, status);
    return leaves_domain(run) ? "the results are NaN, or too large for the dtype" : NULL;
}

static void trial_free(trial *self) {
    for (size_t i = 0; i < self->draft.input_count; i++)
        free(self->values[i]);
    convd_result_free(self->result);
    convd_job_free(self->job->job);
    json_decref(self->job->names);
    json_decref(self->job->pairs);
    json_decref(self->job->params);
    draft_free(&self->draft);
}

static trial find_case(const generator *self, size_t number, json_t *abandoned) {
    uint64_t random = (uint64_t)self->seed << 32 | number;
    random = random_next(&random);
    /* Every other case is left to chance, so that the edges also turn up in ordinary company. */
    const char *trait = number % 2 ? NULL : rarest_trait(self, abandoned);
    for (int refusals = 0;; refusals++) {
        trial run = {.draft = draw_towards(self, trait, &random)};
        const char *refusal = run_reference(self, &run);
        if (!refusal)
            return run;
        if (refusals == MOST_REFUSALS)
            fail_usage("no case of %s fits these limits: %s", self->op, refusal);
        if (trait && refusals == AIMED_REFUSALS) {
            json_object_set_new(abandoned, trait, json_true());
            trait = NULL;
        }
        trial_free(&run);
    }
}

static void make_folder(const char *path) {
    if (mkdir(path, ACCESSPERMS) != 0 && errno != EEXIST)
        fail("%s: %s", path, strerror(errno));
}

/* Gives the file's name. */
static const char *write_tensor(const generator *self, const char *folder, const char *prefix,
                                const tensor_info *info, const void *values) {
    if (strchr(info->name, '/'))
        fail("the daemon calls a tensor \"%s\", which is no file name", info->name);
    const char *path = folder_tensor_path(folder, prefix, info->name, self->is_raw);
    folder_write_tensor(path, self->is_raw, info, values);
    return strrchr(path, '/') + 1;
}

static json_t *tensor_json(const tensor_info *info, const char *file, const char *bound_file) {
    return allocated(json_pack("{ss ss* ss so}", "file", file, "bound_file", bound_file, "dtype",
                               dtype_name(info->dtype), "shape", shape_json(&info->shape)));
}

static json_t *write_inputs(const generator *self, const char *folder, const trial *run) {
    json_t *inputs = allocated(json_object());
    for (size_t i = 0; i < run->draft.input_count; i++) {
        const tensor_info *info = &run->draft.inputs[i].info;
        const char *file = write_tensor(self, folder, "", info, run->values[i]);
        json_object_set_new(inputs, info->name, tensor_json(info, file, NULL));
    }
    return inputs;
}

static json_t *write_outputs(const generator *self, const char *folder, const trial *run) {
    json_t *outputs = allocated(json_object());
    for (size_t i = 0; i < convd_result_count(run->result); i++) {
        const convd_tensor *output = convd_result_at(run->result, i);
        tensor_info info = tensor_info_of(output);
        const char *file = write_tensor(self, folder, "expected_", &info, output->data);
        const char *bound_file = NULL;
        if (dtype_is_float(info.dtype)) {
            double *bounds = verdict_bounds(self->client, run->job, output, run->draft.dtype);
            tensor_info of_bounds = {info.name, DTYPE_F64, info.shape};
            bound_file = write_tensor(self, folder, "bound_", &of_bounds, bounds);
            free(bounds);
        }
        json_object_set_new(outputs, info.name, tensor_json(&info, file, bound_file));
    }
    return outputs;
}

static json_t *count_traits(generator *self, json_t *traits) {
    json_t *value, *names = allocated(json_array());
    const char *name;
    json_object_foreach(traits, name, value) {
        json_int_t count = json_integer_value(json_object_get(self->coverage, name));
        json_object_set_new(self->coverage, name, json_integer(count + 1));
        json_array_append_new(names, json_string(name));
    }
    return names;
}

static void write_case(generator *self, size_t number, const trial *run) {
    const char *name = lasting_text("%04zu", number);
    const char *folder = lasting_text("%s/%s", self->folder, name);
    make_folder(folder);
    json_t *inputs = write_inputs(self, folder, run), *outputs = write_outputs(self, folder, run);
    json_t *entry = allocated(json_pack("{ss ss ss sO so so so}", "name", name, "op", self->op,
                                        "dtype", dtype_name(run->draft.dtype), "params",
                                        run->draft.params, "inputs", inputs, "outputs", outputs,
                                        "traits", count_traits(self, run->draft.traits)));
    json_array_append_new(self->cases, entry);
    folder_write_description(folder, entry);
}

static void write_index(const generator *self) {
    json_t *index =
        allocated(json_pack("{ss ss si sO ss sO}", "op", self->op, "version", convd_version(),
                            "seed", self->seed, "limits", self->limits->given, "format",
                            self->is_raw ? "raw" : "npy", "cases", self->cases));
    output_file *file = output_file_open(lasting_text("%s/index.json", self->folder), FORMAT_JSON);
    const char *text = lasting_text("%s\n", lasting_json_text(index));
    output_file_write(file, text, strlen(text));
    output_file_finish(file);
    output_file_commit(file);
    json_decref(index);
}

static void print_coverage(const generator *self) {
    progress_clear();
    terminal_print("%zu cases of %s are in %s. Those with each trait:\n",
                   json_array_size(self->cases), self->op, self->folder);
    const char *name;
    json_t *count, *sorted = answer_parse(allocated(json_dumps(self->coverage, JSON_SORT_KEYS)));
    json_object_foreach(sorted, name, count) {
        terminal_print("%7lld  %s\n", json_integer_value(count), name);
    }
}

static generator *read_options(const invocation *call) {
    const char *format = option_text(call->line, OPTION_FORMAT);
    generator *self = lasting(sizeof *self);
    *self = (generator){.client = call->client,
                        .op = call->words[0],
                        .folder = option_text(call->line, OPTION_OUTPUT),
                        .is_raw = format && strcmp(format, "raw") == 0,
                        .seed = option_integer(call->line, OPTION_SEED, 0, 0),
                        .coverage = allocated(json_object()),
                        .cases = allocated(json_array())};
    if (!self->folder || !*self->folder)
        fail_usage("cases needs a folder, as -o DIR");
    if (format && !self->is_raw && strcmp(format, "npy") != 0)
        fail_usage("the format of cases is npy or raw, but is \"%s\"", format);
    if (access(lasting_text("%s/index.json", self->folder), F_OK) == 0)
        self->old_index = folder_read_index(self->folder);
    char *description;
    require_success(call->client, convd_ops(call->client, self->op, &description));
    self->limits = limits_read(answer_parse(description), call->words + 1);
    if (!self->is_raw && strstr(lasting_json_text(self->limits->given), "bfloat16"))
        fail_usage(".npy can't hold bfloat16: add --format raw");
    return self;
}

int command_cases(const invocation *call) {
    int count = option_integer(call->line, OPTION_CASES, 1, DEFAULT_COUNT);
    if (count > MOST_CASES)
        fail_usage("--count is at most %d", MOST_CASES);
    generator *self = read_options(call);
    survey_traits(self);
    json_t *abandoned = allocated(json_object());
    for (size_t number = 0; number < (size_t)count; number++) {
        trial run = find_case(self, number, abandoned);
        /* Only now, so that limits that allow nothing leave the old cases. */
        if (number == 0 && self->old_index)
            folder_remove_cases(self->folder, self->old_index);
        make_folder(self->folder);
        write_case(self, number, &run);
        trial_free(&run);
    }
    json_decref(abandoned);
    write_index(self);
    keep_files();
    print_coverage(self);
    return EXIT_SUCCESS;
}
