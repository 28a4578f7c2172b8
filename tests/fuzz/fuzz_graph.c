/* Plans a graph, and runs it if it is small. If the first line starts with "model", the body is
 * stored and run as one. Otherwise it is a request, and the line, if any, is its ?dtype=. */
#include "fuzz/jobs.h"
#include "graph/cache.h"
#include "graph/model.h"
#include "store/store.h"

static const char stored_text[] = "{\"inputs\":{\"w\":[[[[1,2],[3,4]]]],\"b\":[1]}}";
static const char request_text[] = "{\"inputs\":{\"x\":[[[[1,2,3],[4,-5,6],[7,8,9]]]]}}";

static bool parse(message *out, span body, error *err) {
    return message_parse(out, body, &(message_options){0}, err);
}

static bool put(store *bundles, const char *name, span body, error *err) {
    message parsed;
    bundle *stored = NULL;
    bool replaced;
    if (parse(&parsed, body, err))
        stored = store_put(bundles, name, &(bundle_source){.parsed = &parsed}, &replaced, err);
    message_free(&parsed);
    if (!stored)
        return false;
    if (is_model(bundle_contents(stored)))
        json_decref(model_signature(bundle_contents(stored), err));
    bundle_release(stored);
    return true;
}

static void try_request(store *bundles, graph_cache *cache, const char *model, span body,
                        const char *type) {
    error err;
    message parsed;
    if (parse(&parsed, body, &err)) {
        /* The second run finds the first one's executable and constants. */
        for (int round = 0; round < 3; round++) {
            job_request request = {.model = model,
                                   .cache = cache,
                                   .message = &parsed,
                                   .query = &(query_pair){"dtype", type},
                                   .query_count = type[0] != '\0',
                                   .store = bundles,
                                   .worker_slots = 1,
                                   .stream = true,
                                   .plan_only = round == 2};
            if (!plan_and_run(&request, &err))
                require_refusal(&err);
        }
    }
    message_free(&parsed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    start_workers();
    char line[FIRST_LINE_ROOM];
    span body = take_first_line(data, size, line);
    error err;
    store *bundles = store_open(&(store_options){.max_bytes = GIB}, &err);
    graph_cache *cache = bundles ? graph_cache_create(bundles) : NULL;
    require(cache && put(bundles, "net", span_of(stored_text), &err), "it can start");
    if (!span_starts_with(span_of(line), "model"))
        try_request(bundles, cache, NULL, body, line);
    else if (put(bundles, "model", body, &err))
        try_request(bundles, cache, "model", span_of(request_text), "");
    graph_cache_free(cache);
    store_close(bundles);
    return 0;
}
