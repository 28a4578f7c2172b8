#include "server/http/body.h"

#include <string.h>

#include "base/arith.h"

/* A claim this small may shed older bodies too, so stalled uploads can't keep out small jobs. */
#define SMALL_CLAIM MIB
/* A client that has sent this much may be given room for all of its body. */
#define LEAST_FOR_PREALLOCATION (32 * KIB)
/* Room that was made can be taken by another thread first. */
enum { CLAIM_ATTEMPTS = 3 };

/* A body's own thread holds either lock to change it. Any other thread holds both, this one first.
 */
static struct {
    pthread_mutex_t lock;
    TAILQ_HEAD(body_list, body) bodies; /* Newest first. */
    uint64_t tickets;
} arriving = {PTHREAD_MUTEX_INITIALIZER, TAILQ_HEAD_INITIALIZER(arriving.bodies), 0};

void body_begin(body *self, size_t expected) {
    pthread_mutex_init(&self->lock, NULL);
    self->expected = expected;
    pthread_mutex_lock(&arriving.lock);
    self->ticket = ++arriving.tickets;
    self->arriving = true;
    TAILQ_INSERT_HEAD(&arriving.bodies, self, siblings);
    pthread_mutex_unlock(&arriving.lock);
}

bool body_expect_more(body *self, size_t bytes) {
    bool fits = buffer_cost(size_add(self->expected, bytes)) == buffer_cost(self->expected);
    self->expected += fits ? bytes : 0;
    return fits;
}

static size_t shortfall(size_t bytes) {
    size_t wanted = size_add(budget_in_use(), bytes), limit = budget_limit();
    return wanted > limit ? wanted - limit : 0;
}

static void drop_slack(body *self) {
    if (self->memory.capacity > buffer_cost(self->size))
        buffer_resize(&self->memory, self->size, self->size);
}

static void shed(body *self) {
    buffer_release(&self->memory);
    self->shed = true;
}

static void apply_to_other(body *other, void (*change)(body *)) {
    pthread_mutex_lock(&other->lock);
    change(other);
    pthread_mutex_unlock(&other->lock);
}

static bool gives_way(const body *other, const body *claimant, size_t bytes) {
    size_t claim = size_add(claimant->memory.capacity, bytes);
    bool much_larger = claim <= SMALL_CLAIM && other->memory.capacity > claim;
    return other->memory.capacity > 0 && (other->ticket > claimant->ticket || much_larger);
}

/* Sheds nothing unless that makes enough room. */
static void make_room(const body *claimant, size_t bytes) {
    if (shortfall(bytes) == 0)
        return;
    size_t sheddable = 0;
    body *other;
    TAILQ_FOREACH(other, &arriving.bodies, siblings) {
        if (other != claimant)
            apply_to_other(other, drop_slack);
        if (gives_way(other, claimant, bytes))
            sheddable += other->memory.capacity;
    }
    if (sheddable < shortfall(bytes))
        return;
    TAILQ_FOREACH(other, &arriving.bodies, siblings) {
        if (gives_way(other, claimant, bytes) && shortfall(bytes) > 0)
            apply_to_other(other, shed);
    }
}

static bool claim_locked(body *self, size_t bytes, bool (*take)(void *context), void *context) {
    for (int attempt = 0; attempt < CLAIM_ATTEMPTS; attempt++) {
        make_room(self, bytes);
        if (take(context))
            return true;
    }
    shed(self);
    return false;
}

bool body_claim(body *self, size_t bytes, bool (*take)(void *context), void *context, error *err) {
    if (take(context))
        return true;
    pthread_mutex_lock(&arriving.lock);
    bool claimed = claim_locked(self, bytes, take, context);
    pthread_mutex_unlock(&arriving.lock);
    return claimed ||
           FAIL(err, ERR_OVERLOADED, NULL,
                "the job needs %zu bytes of memory, but other requests hold too much of the %zu "
                "that --max-memory allows",
                bytes, budget_limit());
}

/* While the budget is at most half used, a whole body gets a recycled buffer, which is much faster
 * than growing into fresh pages. What it doesn't fill is taken back as soon as anyone needs it. */
static bool preallocate(body *self, size_t needed) {
    buffer whole;
    if (needed > self->expected || needed < min_size(self->expected, LEAST_FOR_PREALLOCATION) ||
        size_add(budget_in_use(), self->expected) > budget_limit() / 2 ||
        !buffer_acquire(&whole, self->expected))
        return false;
    if (self->size > 0)
        memcpy(whole.data, self->memory.data, self->size);
    buffer_release(&self->memory);
    self->memory = whole;
    return true;
}

typedef struct {
    body *of;
    size_t needed;
} growth;

static bool take_growth(void *context) {
    const growth *step = context;
    return buffer_resize(&step->of->memory, step->needed, step->of->size);
}

static bool grow_locked(body *self, size_t needed) {
    if (needed <= self->memory.capacity || preallocate(self, needed))
        return true;
    size_t ample = size_add(needed, needed / 2);
    if (needed <= self->expected)
        ample = min_size(ample, self->expected);
    /* A small buffer moves, so for a moment both the old and the new are charged. */
    size_t extra = buffer_cost(needed) - (self->size > SMALL_CLAIM ? self->memory.capacity : 0);
    return take_growth(&(growth){self, ample}) ||
           claim_locked(self, extra, take_growth, &(growth){self, needed});
}

static void copy_in(body *self, span bytes) {
    memcpy(self->memory.data + self->size, bytes.data, bytes.size);
    self->size += bytes.size;
}

static bool fail_shed(error *err) {
    return FAIL(err, ERR_OVERLOADED, NULL,
                "the upload was shed, because other requests need the %zu bytes of memory that "
                "--max-memory allows",
                budget_limit());
}

bool body_append(body *self, span bytes, error *err) {
    if (bytes.size == 0)
        return true;
    size_t needed = size_add(self->size, bytes.size);
    pthread_mutex_lock(&self->lock);
    bool stored = needed <= self->memory.capacity;
    if (stored)
        copy_in(self, bytes);
    pthread_mutex_unlock(&self->lock);
    if (stored)
        return true;

    pthread_mutex_lock(&arriving.lock);
    stored = !self->shed && grow_locked(self, needed);
    if (stored)
        copy_in(self, bytes);
    pthread_mutex_unlock(&arriving.lock);
    return stored || fail_shed(err);
}

static void stop_arriving(body *self) {
    if (!self->arriving)
        return;
    pthread_mutex_lock(&arriving.lock);
    TAILQ_REMOVE(&arriving.bodies, self, siblings);
    self->arriving = false;
    pthread_mutex_unlock(&arriving.lock);
    pthread_mutex_destroy(&self->lock);
}

bool body_finish(body *self, error *err) {
    stop_arriving(self);
    drop_slack(self);
    return !self->shed || fail_shed(err);
}

void body_free(body *self) {
    stop_arriving(self);
    buffer_release(&self->memory);
}
