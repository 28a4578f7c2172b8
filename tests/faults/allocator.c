/* Linked into a copy of the daemon, this makes the allocation of a test's choosing fail. It stands
 * in for each function that server.mk wraps, and for jansson's allocator. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <microhttpd.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* The test maps the same file, which FAULT_FILE names. */
typedef struct {
    _Atomic int64_t countdown; /* The allocation that takes it from 1 to 0 fails. */
    _Atomic int64_t blocks;    /* Allocated and not freed. */
} fault_state;

static fault_state *state;

static bool is_due(void) {
    if (state->countdown-- != 1)
        return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block) {
    state->blocks += block != NULL;
    return block;
}

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): the linker's names. */
void *__real_malloc(size_t size);
void *__wrap_malloc(size_t size) {
    return is_due() ? NULL : counted(__real_malloc(size));
}

void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size) {
    return is_due() ? NULL : counted(__real_calloc(count, size));
}

void *__real_realloc(void *block, size_t size);
void *__wrap_realloc(void *block, size_t size) {
    if (!block)
        return __wrap_malloc(size);
    return is_due() ? NULL : __real_realloc(block, size);
}

void *__real_reallocarray(void *block, size_t count, size_t size);
void *__wrap_reallocarray(void *block, size_t count, size_t size) {
    if (!block)
        return __wrap_calloc(count, size);
    return is_due() ? NULL : __real_reallocarray(block, count, size);
}

int __real_posix_memalign(void **block, size_t alignment, size_t size);
int __wrap_posix_memalign(void **block, size_t alignment, size_t size) {
    int failure = is_due() ? ENOMEM : __real_posix_memalign(block, alignment, size);
    state->blocks += !failure;
    return failure;
}

void *__real_aligned_alloc(size_t alignment, size_t size);
void *__wrap_aligned_alloc(size_t alignment, size_t size) {
    return is_due() ? NULL : counted(__real_aligned_alloc(alignment, size));
}

char *__real_strdup(const char *text);
char *__wrap_strdup(const char *text) {
    return is_due() ? NULL : counted(__real_strdup(text));
}

/* The stream's text is its caller's to free. */
FILE *__real_open_memstream(char **text, size_t *size);
FILE *__wrap_open_memstream(char **text, size_t *size) {
    return is_due() ? NULL : counted(__real_open_memstream(text, size));
}

typedef int entry_filter(const struct dirent *entry);
typedef int entry_order(const struct dirent **a, const struct dirent **b);
int __real_scandir(const char *path, struct dirent ***list, entry_filter *keep, entry_order *order);
int __wrap_scandir(const char *path, struct dirent ***list, entry_filter *keep,
                   entry_order *order) {
    int count = is_due() ? -1 : __real_scandir(path, list, keep, order);
    state->blocks += count > 0 ? count + 1 : 0;
    return count;
}

void __real_free(void *block);
void __wrap_free(void *block) {
    state->blocks -= block != NULL;
    __real_free(block);
}

void *__real_mmap(void *at, size_t size, int access, int flags, int file, off_t offset);
void *__wrap_mmap(void *at, size_t size, int access, int flags, int file, off_t offset) {
    return is_due() ? MAP_FAILED : __real_mmap(at, size, access, flags, file, offset);
}

int __real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *context);
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *context) {
    return is_due() ? EAGAIN : __real_pthread_create(thread, attributes, run, context);
}

enum MHD_Result __real_MHD_add_response_header(struct MHD_Response *response, const char *name,
                                               const char *value);
enum MHD_Result __wrap_MHD_add_response_header(struct MHD_Response *response, const char *name,
                                               const char *value) {
    return is_due() ? MHD_NO : __real_MHD_add_response_header(response, name, value);
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */

__attribute__((constructor)) static void attach(void) {
    const char *path = getenv("FAULT_FILE");
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    state = __real_mmap(NULL, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (state == MAP_FAILED)
        abort();
    close(file);
    json_set_alloc_funcs(__wrap_malloc, __wrap_free);
}
