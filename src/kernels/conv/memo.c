#include "kernels/conv/memo.h"

#include <pthread.h>
#include <string.h>

enum { BUCKET_BITS = 8, BUCKET_ENTRIES = 4 };

typedef struct {
    memo_question question;
    char answer[MAX_MEMO_BYTES];
} memo_entry;

typedef struct {
    unsigned oldest;
    memo_entry entries[BUCKET_ENTRIES];
} memo_bucket;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static memo_bucket buckets[1 << BUCKET_BITS];

static memo_bucket *bucket_of(const memo_question *question) {
    uint64_t words[sizeof *question / sizeof(uint64_t)], hash = 0;
    memcpy(words, question, sizeof words);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        hash = (hash ^ hash >> 32 ^ words[i]) * 0x9E3779B97F4A7C15U;
    return &buckets[hash >> (64 - BUCKET_BITS)];
}

bool memo_recall(const memo_question *question, void *answer, size_t size) {
    const memo_bucket *bucket = bucket_of(question);
    bool found = false;
    pthread_mutex_lock(&lock);
    for (int i = 0; i < BUCKET_ENTRIES && !found; i++) {
        found = memcmp(&bucket->entries[i].question, question, sizeof *question) == 0;
        if (found)
            memcpy(answer, bucket->entries[i].answer, size);
    }
    pthread_mutex_unlock(&lock);
    return found;
}

void memo_keep(const memo_question *question, const void *answer, size_t size) {
    memo_bucket *bucket = bucket_of(question);
    pthread_mutex_lock(&lock);
    memo_entry *entry = &bucket->entries[bucket->oldest++ % BUCKET_ENTRIES];
    entry->question = *question;
    memcpy(entry->answer, answer, size);
    pthread_mutex_unlock(&lock);
}
