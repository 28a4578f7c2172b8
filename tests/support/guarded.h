/* Memory that ends, or starts, at an unmapped page, so that even a masked vector access past a
 * tensor faults, in any build. */
#ifndef CONVD_TESTS_SUPPORT_GUARDED_H
#define CONVD_TESTS_SUPPORT_GUARDED_H

#include <stdbool.h>
#include <stddef.h>

#include "kernels/workspace.h"

typedef struct {
    char *data;
    size_t bytes;
    void *mapping;
    size_t mapped;
} guarded;

/* Filled with 0xFF, which reads as NaN. */
guarded guarded_create(size_t bytes, bool guard_start);
void guarded_free(guarded *memory);

/* An entered team of the pool's, with fresh scratch. */
typedef struct {
    guarded scratch;
    workspace space;
} test_workspace;

test_workspace test_workspace_open(pool *workers, scratch_size size);
void test_workspace_close(test_workspace *opened);

#endif
