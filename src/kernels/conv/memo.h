/* Recent answers to questions about a problem. Choosing a kernel and its tiles is a search, which
 * would take a fifth of a small network's time if every request repeated it. Thread-safe. */
#ifndef CONVD_KERNELS_CONV_MEMO_H
#define CONVD_KERNELS_CONV_MEMO_H

#include "kernels/conv/conv.h"

enum { MAX_MEMO_BYTES = 768 };

/* All that an answer depends on. It has no padding, for memcmp. */
typedef struct {
    const void *topic; /* An address that only one kind of question uses. */
    int64_t detail;
    conv_problem problem;
} memo_question;

/* False if the answer was never kept, or has been forgotten. */
bool memo_recall(const memo_question *question, void *answer, size_t size);

/* `size` is at most MAX_MEMO_BYTES. */
void memo_keep(const memo_question *question, const void *answer, size_t size);

#endif
