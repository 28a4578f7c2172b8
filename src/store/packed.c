#include <stdlib.h>
#include <string.h>

#include "store/internal.h"

/* Forms kept of one tensor, which bounds the time to find one. */
enum { MAX_FORMS = 64 };

/* Everything that packed bytes depend on, besides the tensor. It has no padding, for memcmp. */
typedef struct {
    const conv_kernel *kernel;
    conv_packing packing;
    int64_t job_dtype, offset;
    int64_t pass, groups, in_channels, out_channels;
    window_axis axis[AXES];
    filter_strides weight;
} packed_key;

struct packed_weights {
    store *owner;
    packed_key key;
    void *data;
    /* Under the store's `lock`. Being on a tensor's list counts as a holder. */
    packed_weights *next;
    size_t holders;
    bool ready; /* Until then, other jobs do without, rather than wait or pack it again. */
};

static packed_key key_of(const weight_origin *origin, const conv_plan *plan) {
    const conv_problem *problem = &plan->problem;
    packed_key key = {.kernel = plan->kernel,
                      .packing = plan->packing,
                      .job_dtype = origin->job_dtype,
                      .offset = origin->offset,
                      .pass = problem->pass,
                      .groups = problem->groups,
                      .in_channels = problem->in_channels,
                      .out_channels = problem->out_channels,
                      .weight = problem->weight};
    for (int axis = 0; axis < AXES; axis++) {
        key.axis[axis] = problem->axis[axis];
        key.axis[axis].in = key.axis[axis].out = 0;
    }
    return key;
}

static size_t cost_of(const packed_key *key) {
    return size_add(key->packing.bytes, sizeof(packed_weights));
}

static void let_go(packed_weights *form) {
    if (--form->holders > 0)
        return;
    form->owner->packed_bytes -= cost_of(&form->key);
    free(form->data);
    free(form);
}

static void unlist(packed_weights **link) {
    packed_weights *form = *link;
    *link = form->next;
    let_go(form);
}

void packed_drop_all(bundle *version) {
    for (size_t i = 0; version->packed && i < version->contents.tensor_count; i++) {
        while (version->packed[i])
            unlist(&version->packed[i]);
    }
}

static bool has_room(const store *bundles, size_t bytes) {
    return size_add(bundles->version_bytes + bundles->packed_bytes, bytes) <= bundles->max_bytes;
}

void packed_make_room(store *bundles) {
    const registry_entry *one;
    LIST_FOREACH(one, &bundles->registry, siblings) {
        if (bundles->packed_bytes == 0 || has_room(bundles, 0))
            return;
        if (one->current)
            packed_drop_all(one->current);
    }
}

static packed_weights *find(packed_weights *list, const packed_key *key) {
    while (list && memcmp(&list->key, key, sizeof *key) != 0)
        list = list->next;
    return list;
}

/* Lists a form that is still to be packed, and holds it. */
static packed_weights *begin_form(bundle *version, packed_weights **list, const packed_key *key) {
    store *owner = version->owner;
    int forms = 0;
    for (const packed_weights *other = *list; other; other = other->next)
        forms++;
    if (forms == MAX_FORMS || registry_current(owner, version->name) != version ||
        !has_room(owner, cost_of(key)))
        return NULL;
    packed_weights *form = malloc(sizeof *form);
    if (!form)
        return NULL;
    *form = (packed_weights){.owner = owner, .key = *key, .next = *list, .holders = 2};
    *list = form;
    owner->packed_bytes += cost_of(key);
    return form;
}

static packed_weights *finish_form(packed_weights *form, packed_weights **list, bool whole) {
    store *owner = form->owner;
    pthread_mutex_lock(&owner->lock);
    form->ready = whole;
    if (!whole) {
        while (*list && *list != form)
            list = &(*list)->next;
        if (*list) {
            *list = form->next;
            form->holders--;
        }
        let_go(form);
    }
    pthread_mutex_unlock(&owner->lock);
    return whole ? form : NULL;
}

packed_weights *packed_acquire(const weight_origin *origin, const conv_plan *plan,
                               const void *weight, const workspace *space) {
    if (!origin->bundle || plan->packing.bytes == 0)
        return NULL;
    packed_key key = key_of(origin, plan);
    bundle *version = origin->bundle;
    packed_weights **list = &version->packed[origin->tensor - version->contents.tensors];

    pthread_mutex_lock(&version->owner->lock);
    packed_weights *found = find(*list, &key);
    packed_weights *begun = found ? NULL : begin_form(version, list, &key);
    if (found && found->ready)
        found->holders++;
    else
        found = NULL;
    pthread_mutex_unlock(&version->owner->lock);
    if (!begun)
        return found;

    begun->data = allocate_lasting(key.packing.bytes);
    if (begun->data)
        conv_pack(plan, weight, begun->data, space);
    error stopped; /* A job that is stopped skips tiles. */
    return finish_form(begun, list, begun->data && team_check(space->team, &stopped));
}

const void *packed_data(const packed_weights *held) {
    return held ? held->data : NULL;
}

void packed_release(packed_weights *held) {
    if (!held)
        return;
    store *owner = held->owner;
    pthread_mutex_lock(&owner->lock);
    let_go(held);
    pthread_mutex_unlock(&owner->lock);
}
