#include "convctl/process.h"

#include <signal.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"
#include "convctl/progress.h"
#include "convctl/terminal.h"

/* Linked, so that leak checkers see them as held. */
typedef struct block {
    struct block *next;
    alignas(max_align_t) char data[];
} block;

typedef struct unfinished {
    const struct unfinished *next;
    const char *path;
} unfinished;

static block *volatile blocks;
static const unfinished *_Atomic unfinished_files;

static void remove_unfinished(void) {
    for (const unfinished *file = unfinished_files; file; file = file->next)
        unlink(file->path);
}

static void on_signal(int number) {
    remove_unfinished();
    raise(number);
}

void remove_on_failure(const char *path) {
    unfinished *file = lasting(sizeof *file);
    *file = (unfinished){unfinished_files, path};
    unfinished_files = file;
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXFSZ, SIGBUS};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction before, once = {.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND};
        if (sigaction(signals[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(signals[i], &once, NULL);
    }
}

void keep_files(void) {
    unfinished_files = NULL;
}

PRINTF_LIKE(1, 0) static void print_line(const char *format, va_list arguments) {
    char line[4096];
    vsnprintf(line, sizeof line, format, arguments);
    progress_clear();
    fflush(stdout);
    fputs("convctl: ", stderr);
    terminal_put_line(stderr, line);
    putc('\n', stderr);
}

void note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
}

void fail(const char *format, ...) {
    remove_unfinished();
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
    _exit(EXIT_FAILURE);
}

void fail_usage(const char *format, ...) {
    remove_unfinished();
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
    fputs("Try 'convctl --help'.\n", stderr);
    _exit(EXIT_USAGE);
}

void *allocated(void *memory) {
    if (!memory)
        fail("out of memory");
    return memory;
}

void *zeroed(size_t count, size_t size) {
    return allocated(calloc(max_size(count, 1), size));
}

void *lasting(size_t bytes) {
    size_t size = size_add(sizeof(block), bytes);
    block *added = allocated(size <= PTRDIFF_MAX ? calloc(1, size) : NULL);
    added->next = blocks;
    blocks = added;
    return added->data;
}

char *lasting_text(const char *format, ...) {
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    char *text = lasting(size);
    vsnprintf(text, size, format, again);
    va_end(again);
    va_end(arguments);
    return text;
}

char *lasting_json_text(const json_t *value) {
    size_t size = json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY);
    char *text = lasting(size + 1);
    json_dumpb(value, text, size, JSON_COMPACT | JSON_ENCODE_ANY);
    return text;
}
