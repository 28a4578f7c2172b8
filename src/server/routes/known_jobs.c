#include "server/routes/known_jobs.h"

#include <pthread.h>

#include "base/hash.h"

enum { SLOTS = 251 };

typedef struct {
    uint64_t key;
    job_cost cost;
    size_t result_bytes, memory_bytes;
} known_job;

static known_job table[SLOTS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t hash_tensor(uint64_t hash, const wire_tensor *tensor) {
    hash = hash_number(hash_number(hash_text(hash, tensor->name), tensor->dtype), tensor->encoding);
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        hash = hash_number(hash, (uint64_t)tensor->shape.dim[axis]);
    return hash_number(hash, (uint64_t)tensor->shape.rank);
}

uint64_t known_job_key(store *bundles, const job_order *order) {
    const message *body = order->message;
    if (!order->model || order->plan_only || order->query_count > 0 || body->graph ||
        json_object_size(body->params) > 0 || json_object_size(body->fields) > 0)
        return 0;
    error unknown;
    bundle *model = store_get(bundles, order->model, &unknown);
    if (!model)
        return 0;
    uint64_t key = hash_number(hash_number(0, bundle_serial(model)), order->stream);
    bundle_release(model);
    for (size_t i = 0; i < body->tensor_count; i++) {
        if (body->tensors[i].encoding == VALUES_REF)
            return 0;
        key = hash_tensor(key, &body->tensors[i]);
    }
    return key;
}

void known_job_keep(uint64_t key, const job_summary *summary) {
    if (key == 0)
        return;
    pthread_mutex_lock(&lock);
    table[key % SLOTS] =
        (known_job){key, summary->cost, summary->result_bytes, summary->memory_bytes};
    pthread_mutex_unlock(&lock);
}

bool known_job_find(uint64_t key, job_summary *summary) {
    if (key == 0)
        return false;
    pthread_mutex_lock(&lock);
    known_job found = table[key % SLOTS];
    pthread_mutex_unlock(&lock);
    if (found.key == key)
        *summary = (job_summary){.cost = found.cost,
                                 .result_bytes = found.result_bytes,
                                 .memory_bytes = found.memory_bytes};
    return found.key == key;
}
