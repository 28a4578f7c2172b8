/* One version of a bundle: its memory, its share of the budget and its contents. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <zlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "codec/safetensors.h"
#include "store/internal.h"

#define HUGE_PAGE (2 * MIB)

/* A parsed header takes about this many times the memory of its text. */
enum { HEADER_COST_FACTOR = 4 };
/* How long a new version waits for old ones to be let go. */
enum { ROOM_WAIT_SECONDS = 2 };

void *allocate_lasting(size_t bytes) {
    bool huge = bytes >= HUGE_PAGE;
    void *memory;
    if (posix_memalign(&memory, huge ? HUGE_PAGE : CACHE_LINE, bytes) != 0)
        return NULL;
    if (huge)
        madvise(memory, bytes - bytes % HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}

/* What `in_use` comes to once a version that costs `cost` has replaced the one of its name. */
static size_t bytes_after(store *owner, size_t in_use, const char *name, size_t cost) {
    const bundle *replaced = registry_current(owner, name);
    return size_add(in_use - (replaced ? replaced->cost : 0), cost);
}

static bool wait_for_room(const bundle *made, size_t cost, error *err) {
    store *owner = made->owner;
    const char *name = made->name;
    struct timespec deadline = clock_timespec(clock_now() + ROOM_WAIT_SECONDS);
    size_t needed;
    while ((needed = bytes_after(owner, owner->version_bytes - made->cost, name, cost)) >
           owner->max_bytes) {
        bool hopeless = bytes_after(owner, owner->current_bytes, name, cost) > owner->max_bytes;
        if (hopeless || pthread_cond_timedwait(&owner->room_freed, &owner->lock, &deadline) != 0)
            return FAIL(err, ERR_STORE_FULL, NULL,
                        "bundle \"%s\" takes %zu bytes, which would bring the store to %zu, but "
                        "--max-store is %zu%s",
                        name, cost, needed, owner->max_bytes,
                        hopeless ? "" : "; requests in flight hold some of that, so try again");
    }
    return true;
}

static size_t cost_of(file_sizes sizes) {
    size_t cost = size_add(sizes.total, size_mul(sizes.header, HEADER_COST_FACTOR));
    return size_add(cost, sizeof(bundle) + sizeof(registry_entry));
}

bool bundle_charge(bundle *made, size_t more, error *err) {
    store *owner = made->owner;
    size_t cost = size_add(cost_of(made->sizes), more);
    pthread_mutex_lock(&owner->lock);
    bool fits = wait_for_room(made, cost, err);
    if (fits) {
        owner->version_bytes += cost - made->cost;
        made->cost = cost;
    }
    pthread_mutex_unlock(&owner->lock);
    if (fits)
        spare_make_room(owner);
    return fits;
}

static void refund(store *owner, size_t cost) {
    pthread_mutex_lock(&owner->lock);
    owner->version_bytes -= cost;
    pthread_cond_broadcast(&owner->room_freed);
    pthread_mutex_unlock(&owner->lock);
}

file_sizes file_sizes_read(const char *start, size_t total) {
    uint64_t text_size;
    memcpy(&text_size, start, sizeof text_size);
    size_t header = size_add(sizeof text_size, text_size);
    return (file_sizes){.total = total, .header = header <= total ? header : 0};
}

bundle *bundle_allocate(store *owner, const char *name, file_sizes sizes, error *err) {
    if (cost_of(sizes) > owner->max_bytes) {
        error_set(err, ERR_STORE_FULL, NULL,
                  "bundle \"%s\" takes %zu bytes, but --max-store is %zu", name, cost_of(sizes),
                  owner->max_bytes);
        return NULL;
    }
    size_t lead = size_round_up(sizes.header, CACHE_LINE) - sizes.header;
    bundle *made = calloc(1, sizeof *made);
    char *allocation = made ? allocate_lasting(size_add(lead, sizes.total)) : NULL;
    if (!allocation) {
        free(made);
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    static _Atomic uint64_t versions_made;
    made->serial = ++versions_made;
    made->owner = owner;
    atomic_init(&made->holders, 1);
    snprintf(made->name, sizeof made->name, "%s", name);
    made->allocation = allocation;
    made->file = allocation + lead;
    made->sizes = sizes;
    return made;
}

bool check_stored_format(const char *version, error *err) {
    if (!version || strcmp(version, "1") == 0)
        return true;
    return FAIL(err, ERR_INVALID_INPUT, "__metadata__." FORMAT_KEY,
                "this release reads bundle format 1, but the file is in format \"%s\"", version);
}

static bool parse(bundle *made, error *err) {
    message_options options = {.content_type = "application/x-safetensors",
                               .ignore_metadata_params = true,
                               .keep_opaque = true};
    return message_parse(&made->contents, bundle_file(made), &options, err) &&
           check_stored_format(
               json_string_value(json_object_get(made->contents.metadata, FORMAT_KEY)), err) &&
           safetensors_check_sizes(&made->contents, err);
}

static bundle *with_standard_header(const bundle *given, error *err) {
    text_buffer header = {0};
    safetensors_rewrite_header(&header, &given->contents, given->file + given->sizes.header);
    file_sizes sizes = {size_add(given->sizes.total - given->sizes.header, header.size),
                        header.size};
    bundle *made = NULL;
    if (!header.failed || FAIL_OUT_OF_MEMORY(err))
        made = bundle_allocate(given->owner, given->name, sizes, err);
    if (made)
        memcpy(made->file, header.data, header.size);
    free(header.data);
    return made;
}

bool bundle_parse_header(bundle **made, error *err) {
    if (!parse(*made, err))
        return false;
    if (!(*made)->contents.nonstandard)
        return true;
    bundle *rewritten = with_standard_header(*made, err);
    bundle_release(*made);
    *made = rewritten;
    return rewritten && parse(rewritten, err);
}

void bundle_seal(bundle *filled) {
    const Bytef *bytes = (const Bytef *)filled->file;
    size_t size = filled->sizes.total;
    snprintf(filled->etag, sizeof filled->etag, "\"%zx-%08lx%08lx\"", size, crc32_z(0, bytes, size),
             adler32_z(1, bytes, size));
}

bundle *bundle_hold(const bundle *held) {
    bundle *version = (bundle *)held;
    if (version)
        atomic_fetch_add(&version->holders, 1);
    return version;
}

void bundle_release(bundle *held) {
    if (!held || atomic_fetch_sub(&held->holders, 1) > 1)
        return;
    message_free(&held->contents);
    free(held->allocation);
    refund(held->owner, held->cost);
    free(held);
}

const char *bundle_name(const bundle *held) {
    return held->name;
}

model_usage *bundle_usage(bundle *held) {
    return &held->usage;
}

const message *bundle_contents(const bundle *held) {
    return &held->contents;
}

const wire_tensor *bundle_tensor(const bundle *held, const char *name) {
    return message_find(&held->contents, name);
}

const wire_tensor *bundle_need(const bundle *held, const char *name, error *err) {
    const wire_tensor *found = bundle_tensor(held, name);
    if (found)
        return found;
    error_set(err, ERR_NOT_FOUND, NULL, "the bundle \"%s\" has no tensor \"%.200s\"", held->name,
              name);
    nearest_name search = {.given = name};
    for (size_t i = 0; i < held->contents.tensor_count; i++)
        nearest_name_offer(&search, held->contents.tensors[i].name);
    if (search.best)
        error_append(err, "; the nearest is \"%.200s\"", search.best);
    return NULL;
}

span bundle_file(const bundle *held) {
    return (span){held->file, held->sizes.total};
}

uint64_t bundle_serial(const bundle *held) {
    return held->serial;
}

const char *bundle_etag(const bundle *held) {
    return held->etag;
}
