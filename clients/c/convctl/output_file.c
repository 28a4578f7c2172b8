#include "convctl/output_file.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "convctl/process.h"
#include "convctl/progress.h"

static _Noreturn void fail_on(const output_file *file) {
    fail("%s: %s", file->path, strerror(errno));
}

static mode_t new_file_mode(void) {
    mode_t mask = umask(0);
    umask(mask);
    return DEFFILEMODE & ~mask;
}

/* Only root can keep the owner. Another group must not gain the old one's access. */
static void copy_permissions(int descriptor, const struct stat *old) {
    bool keeps_group =
        fchown(descriptor, geteuid() == 0 ? old->st_uid : (uid_t)-1, old->st_gid) == 0;
    fchmod(descriptor, old->st_mode & (keeps_group ? ACCESSPERMS : S_IRWXU | S_IRWXO));
}

/* The draft lies beside its destination, because a rename can't cross file systems. */
static FILE *open_draft(output_file *file, const struct stat *old) {
    char resolved[PATH_MAX];
    file->destination = realpath(file->path, resolved) ? lasting_text("%s", resolved) : file->path;
    const char *slash = strrchr(file->destination, '/');
    int folder_length = slash ? (int)(slash + 1 - file->destination) : 0;
    char *draft = lasting_text("%.*s.convctl-XXXXXX", folder_length, file->destination);
    remove_on_failure(file->draft = draft);
    int descriptor = mkstemp(draft);
    if (descriptor < 0)
        return NULL;
    if (old)
        copy_permissions(descriptor, old);
    else
        fchmod(descriptor, new_file_mode());
    return fdopen(descriptor, "wb");
}

output_file *output_file_open(const char *path, wire_format format) {
    output_file *file = lasting(sizeof *file);
    *file = (output_file){.path = path, .format = format};
    struct stat old;
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        *file = (output_file){.path = "standard output", .format = format, .stream = stdout};
    else if (stat(path, &old) != 0)
        file->stream = open_draft(file, NULL);
    else if (!S_ISREG(old.st_mode))
        file->stream = fopen(path, "wb");
    else if (access(path, W_OK) == 0)
        file->stream = open_draft(file, &old);
    if (!file->stream)
        fail_on(file);
    file->is_terminal = isatty(fileno(file->stream));
    if (format != FORMAT_JSON && format != FORMAT_CSV && file->is_terminal)
        fail_usage("the output is binary, and would garble the terminal: give -o FILE");
    return file;
}

int output_file_write(void *context, const void *bytes, size_t size) {
    output_file *file = context;
    if (file->is_terminal) {
        progress_stop();
        terminal_put_json(file->stream, &file->escaper, bytes, size);
    } else if (fwrite(bytes, 1, size, file->stream) != size) {
        fail_on(file);
    }
    return 0;
}

void output_file_finish(output_file *file) {
    terminal_end_json(file->stream, &file->escaper);
    if (fflush(file->stream) != 0 || (file->draft && fsync(fileno(file->stream)) != 0) ||
        (file->stream != stdout && fclose(file->stream) != 0))
        fail_on(file);
}

void output_file_commit(const output_file *file) {
    if (file->draft && rename(file->draft, file->destination) != 0)
        fail_on(file);
}
